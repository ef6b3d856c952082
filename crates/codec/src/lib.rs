//! MessagePack with named fields, for messages and stored records.
//!
//! A general decoder asks what the bytes hold, and so builds code for every answer into every type: with the model's
//! types that was megabytes of binary and minutes of build. This one asks only for what the type expects.

mod read;
mod write;

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Deeper than any real message, and shallow enough for any thread's stack.
pub const MAX_NESTING: u8 = 128;

/// Appends `value` to `buffer`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, buffer: &mut Vec<u8>) -> Result<()> {
    value.serialize(&mut write::Writer(buffer, None))
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut buffer = Vec::with_capacity(512);
    encode_into(value, &mut buffer)?;
    Ok(buffer)
}

/// Is shown the fields and variants of a value while that is encoded.
pub trait NameVisitor {
    /// `encoded` is all that has been encoded so far. What the field or variant holds comes next.
    fn enter(&mut self, name: &'static str, is_variant: bool, encoded: &[u8]);
    /// The innermost field or variant is complete.
    fn leave(&mut self, encoded: &[u8]);
}

/// Encodes `value` only to show its names.
pub fn visit_names<T: Serialize + ?Sized>(value: &T, visitor: &mut dyn NameVisitor) -> Result<()> {
    value.serialize(&mut write::Writer(&mut Vec::with_capacity(512), Some(visitor)))
}

pub fn decode<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T> {
    decode_within(bytes, Bounds { nesting: MAX_NESTING, memory: usize::MAX })
}

/// For bytes from someone who is not trusted. One byte can stand for a whole structure of defaults.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub nesting: u8,
    /// In bytes, for structures and the members of lists. Text takes no more than it did encoded, and is not counted.
    pub memory: usize,
}

pub fn decode_within<'de, T: Deserialize<'de>>(bytes: &'de [u8], bounds: Bounds) -> Result<T> {
    T::deserialize(&mut read::Reader::new(bytes, bounds))
}

/// Changes one string or byte string. It must keep UTF-8 valid.
pub type Rewrite = fn(&[u8]) -> std::borrow::Cow<'_, [u8]>;

/// Decodes with every string and byte string passed through `rewrite`, but for the names of fields and variants.
pub fn decode_rewritten<'de, T: Deserialize<'de>>(bytes: &'de [u8], rewrite: Rewrite) -> Result<T> {
    let mut reader = read::Reader::new(bytes, Bounds { nesting: MAX_NESTING, memory: usize::MAX });
    reader.rewrite = Some(rewrite);
    T::deserialize(&mut reader)
}

pub type Result<T> = std::result::Result<T, Error>;

/// One word wide, so that results travel in registers.
#[derive(Debug)]
pub struct Error(Box<Problem>);

#[derive(Debug)]
struct Problem(String);

impl Error {
    #[cold]
    #[inline(never)]
    fn new(problem: &dyn Display) -> Self {
        Self(Box::new(Problem(problem.to_string())))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: Display>(problem: T) -> Self {
        Self::new(&problem)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(problem: T) -> Self {
        Self::new(&problem)
    }
}
