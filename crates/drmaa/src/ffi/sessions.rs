//! Sessions, and what the library says of itself.

use std::ffi::{CStr, c_char, c_int, c_uint};

use super::pointers::{Buffer, Out, Text, put};
use crate::error;
use crate::session::Session;

/// Clients choose their native specification by its first word.
const SYSTEM: &str = concat!("SGE 8.1.9 (Gridmill ", env!("CARGO_PKG_VERSION"), ")");

export! {
    fn drmaa_init(contact: Text) {
        Session::begin(contact.get().unwrap_or_default())
    }

    fn drmaa_exit() {
        Session::end()
    }

    fn drmaa_get_contact(contact: *mut c_char, capacity: usize) {
        // SAFETY: the caller gives a buffer with its size.
        let contact = unsafe { Buffer::new(contact, capacity) }.require("the contact string")?;
        contact.fill(Session::current().map(|session| session.contact()).unwrap_or_default());
        Ok(())
    }

    fn drmaa_version(major: Out<c_uint>, minor: Out<c_uint>) {
        put(major, 1).and(put(minor, 0))
    }

    fn drmaa_get_DRM_system(name: *mut c_char, capacity: usize) {
        // SAFETY: the caller gives a buffer with its size.
        unsafe { Buffer::new(name, capacity) }.require("the system's name").map(|name| name.fill(SYSTEM))
    }

    fn drmaa_get_DRMAA_implementation(name: *mut c_char, capacity: usize) {
        // SAFETY: the caller gives a buffer with its size.
        unsafe { Buffer::new(name, capacity) }.require("the library's name").map(|name| name.fill(SYSTEM))
    }
}

#[unsafe(no_mangle)]
extern "C" fn drmaa_strerror(number: c_int) -> *const c_char {
    error::describe(number).map_or(std::ptr::null(), CStr::as_ptr)
}
