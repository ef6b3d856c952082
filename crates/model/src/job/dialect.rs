//! The name of the command set that a job came by.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_BYTES: usize = 12;

/// Names a dialect. The core passes it on to hosts and front ends, and never acts on it.
///
/// The default is the first of the program's dialects. A million jobs wait in memory, so the text is kept inline.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct DialectName([u8; MAX_BYTES]);

impl DialectName {
    pub const FIRST: Self = Self([0; MAX_BYTES]);

    /// The name is stored with each job, so it never changes. It has at most 12 bytes.
    pub const fn new(name: &str) -> Self {
        let mut bytes = [0; MAX_BYTES];
        bytes.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self(bytes)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl fmt::Debug for DialectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for DialectName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for DialectName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = crate::Name::deserialize(deserializer)?;
        if name.len() > MAX_BYTES {
            return Err(serde::de::Error::custom(format_args!("a dialect's name has at most {MAX_BYTES} bytes")));
        }
        Ok(Self::new(&name))
    }
}
