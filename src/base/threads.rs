//! Starting threads, locking and waiting, none of which panics.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, Scope};
use std::time::Duration;

/// Locks the mutex and ignores poisoning, which cannot occur in a release build: it aborts on
/// panic.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until `is_done` or until `timeout` has passed, and returns the lock.
pub fn wait_until<'a, T>(
    changed: &Condvar,
    state: MutexGuard<'a, T>,
    timeout: Duration,
    mut is_done: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    let waited = changed.wait_timeout_while(state, timeout, |state| !is_done(state));
    waited.unwrap_or_else(PoisonError::into_inner).0
}

/// Starts a thread that nobody joins.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    Builder::new().name(name.to_owned()).spawn(work).map(drop)
}

/// Starts a thread that the scope joins.
pub fn spawn_in<'s>(scope: &'s Scope<'s, '_>, work: impl FnOnce() + Send + 's) -> io::Result<()> {
    Builder::new().spawn_scoped(scope, work).map(drop)
}
