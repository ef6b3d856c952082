//! The exported functions. They convert arguments, catch panics and decide nothing.
//!
//! # Safety
//!
//! Each relies on what `drmaa.h` asks of its caller: a pointer is null or valid for the length of the call, a string
//! or an array of strings is terminated, a buffer has the stated size, and an object is not used once it is released.
#![allow(unsafe_code, non_snake_case)]

/// Exports functions that return an error number, and whose last two arguments are the buffer for a diagnosis.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($argument: $type,)*
            diagnosis: *mut std::ffi::c_char,
            capacity: usize,
        ) -> std::ffi::c_int {
            // SAFETY: the caller gives a buffer with its size.
            let diagnosis = unsafe { super::pointers::Buffer::new(diagnosis, capacity) };
            super::guarded(diagnosis, || $body)
        }
    )*};
}

mod jobs;
mod lists;
mod pointers;
mod sessions;
mod templates;

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Code, Result};
use pointers::Buffer;

fn guarded(diagnosis: Buffer, call: impl FnOnce() -> Result<()>) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Code::Internal.because(format_args!("internal error: {}", message.unwrap_or("a panic"))))
    });
    let Err(error) = result else { return 0 };
    diagnosis.fill(error.diagnosis);
    error.code as c_int
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_as_much_of_its_message_as_fits() {
        let mut bytes = [b'x'; 24];
        // SAFETY: the array is longer than the stated size, and outlives the call.
        let diagnosis = unsafe { Buffer::new(bytes.as_mut_ptr().cast(), 22) };
        assert_eq!(guarded(diagnosis, || panic!("broken promise")), Code::Internal as c_int);
        assert_eq!(&bytes, b"internal error: broke\0xx");
    }
}
