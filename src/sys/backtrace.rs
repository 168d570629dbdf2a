//! The static file has no symbols, so its backtraces would say nothing. With the walk of the stack
//! replaced by one that finds no frame, the optimiser drops the standard library's readers of ELF
//! and DWARF, and the linker the unwinder. A panic still names its source line.

use std::ffi::{c_int, c_void};

const END_OF_STACK: c_int = 5;

// SAFETY: this is the signature of the unwinder's function, and nothing but a backtrace calls it.
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: *const c_void, _data: *mut c_void) -> c_int {
    END_OF_STACK
}

// SAFETY: only unwinding calls this, and a panic aborts before any begins.
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume(_exception: *mut c_void) -> ! {
    std::process::abort()
}
