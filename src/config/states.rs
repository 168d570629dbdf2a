//! Finding the state directories of all servers.

use std::path::Path;
use std::sync::Mutex;

use super::profile::list;
use super::{Home, Profile, ServerState, Settings, file_text};
use crate::base::crypto::short_hash;
use crate::base::{Error, Result, files, lock, warn};

/// In the home: for each state directory outside `state/`, a file with the id, a slash and the path.
const NOTES: &str = "elsewhere";

/// Lets commands that choose no server find this one. The server can run without that.
pub fn note_state(settings: &Settings) {
    if settings.state_dir.parent() == Some(&settings.home.state_root()) {
        return;
    }
    let Some(dir) = settings.state_dir.to_str() else { return };
    let note = settings.home.path().join(NOTES).join(short_hash(dir.as_bytes(), 16));
    let text = format!("{}/{dir}", settings.server_id);
    if file_text(&note).ok().as_ref() != Some(&text)
        && let Err(error) = files::replace(&note, text.as_bytes())
    {
        warn(format!("reports will need --state-dir: cannot write {}: {error}", note.display()));
    }
}

fn read_note(note: &Path) -> Option<ServerState> {
    let text = file_text(note).ok()?;
    text.split_once('/').map(|(id, dir)| ServerState { id: id.into(), dir: dir.into() })
}

/// Every server that has a state directory: those in `state/`, and those placed elsewhere.
pub fn all_states(home: &Home) -> Result<Vec<ServerState>> {
    let mut states = placed_states(home)?;
    for dir in list(&home.state_root())?.into_iter().filter(|dir| dir.is_dir()) {
        let id = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
        states.push(ServerState { id, dir });
    }
    Ok(distinct(states))
}

/// Those that a profile of the home or a note places.
pub(super) fn placed_states(home: &Home) -> Result<Vec<ServerState>> {
    // The dashboard asks every few seconds, so a fault is named only when it is new.
    static NAMED: Mutex<Vec<Error>> = Mutex::new(Vec::new());
    let (mut states, mut faults) = (Vec::new(), Vec::new());
    for file in Profile::files(home)? {
        match Profile::open(&file) {
            Ok(profile) => states.push(profile.state(home, profile.name())),
            Err(error) => faults.push(error),
        }
    }
    let named = std::mem::replace(&mut *lock(&NAMED), faults.clone());
    for error in faults.iter().filter(|error| !named.contains(error)) {
        warn(format!("skipping a profile: {error}"));
    }
    states.extend(list(&home.path().join(NOTES))?.iter().filter_map(|note| read_note(note)));
    states.retain(|state| state.dir.is_dir());
    Ok(states)
}

/// Sorted by id, with each directory once, under the first id that it has.
pub(super) fn distinct(mut states: Vec<ServerState>) -> Vec<ServerState> {
    let mut seen = std::collections::HashSet::new();
    states.retain(|state| {
        seen.insert(state.dir.canonicalize().unwrap_or_else(|_| state.dir.clone()))
    });
    states.sort_by(|a, b| (&a.id, &a.dir).cmp(&(&b.id, &b.dir)));
    states
}
