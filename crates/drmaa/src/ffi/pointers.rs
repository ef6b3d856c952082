//! C's strings, buffers and out-parameters. Any of them may be null.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use bstr::{BStr, ByteSlice};

use crate::error::{Code, Result};

/// A `T *` that the call writes through.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| Code::InvalidArgument.because(format_args!("the pointer to {what} is null")))
}

pub fn put<T>(place: Out<T>, value: T) -> Result<()> {
    required(place, "the result")?.write(value);
    Ok(())
}

/// A `const char *`. Only a caller in C can make one.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Option<&BStr> {
        // SAFETY: a string that is not null is terminated, and lasts as long as the call that holds `self`.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes().as_bstr())
    }

    pub fn require(&self, what: &str) -> Result<&BStr> {
        required(self.get(), what)
    }
}

/// A `const char *[]` that ends with a null pointer. Only a caller in C can make one.
#[repr(transparent)]
pub struct Texts(*const Text);

impl Texts {
    pub fn require(&self, what: &str) -> Result<impl Iterator<Item = &BStr>> {
        let first = required((!self.0.is_null()).then_some(self.0), what)?;
        // SAFETY: the array reaches to its first null entry, and nothing after that is read.
        Ok((0..).map_while(move |index| unsafe { &*first.add(index) }.get()).fuse())
    }
}

/// Room for a string and its terminator.
pub struct Buffer {
    start: *mut c_char,
    capacity: usize,
}

impl Buffer {
    pub const NONE: Self = Self { start: std::ptr::null_mut(), capacity: 0 };

    /// # Safety
    ///
    /// `start` is null, or `capacity` bytes may be written there for as long as the buffer lives.
    pub unsafe fn new(start: *mut c_char, capacity: usize) -> Self {
        Self { start, capacity: if start.is_null() { 0 } else { capacity } }
    }

    pub fn require(self, what: &str) -> Result<Self> {
        let missing = || Code::InvalidArgument.because(format_args!("there is no buffer for {what}"));
        if self.capacity == 0 { Err(missing()) } else { Ok(self) }
    }

    /// Writes as much as fits.
    pub fn fill(self, text: impl AsRef<[u8]>) {
        let Some(room) = self.capacity.checked_sub(1) else { return };
        let length = text.as_ref().len().min(room);
        // SAFETY: `length + 1` bytes are within the capacity, and `copy` allows its two sides to overlap.
        unsafe {
            std::ptr::copy(text.as_ref().as_ptr().cast(), self.start, length);
            self.start.add(length).write(0);
        }
    }
}
