//! Bytes into values.

use std::borrow::Cow;

use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use crate::{Bounds, Error, Result, Rewrite};

pub struct Reader<'de> {
    rest: &'de [u8],
    depth: u8,
    memory: usize,
    bounds: Bounds,
    pub rewrite: Option<Rewrite>,
}

/// What a marker begins. The members of an array or a map follow it.
enum Token<'de> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    String(&'de [u8]),
    Binary(&'de [u8]),
    Array(usize),
    Map(usize),
}

#[cold]
fn expected(what: &str) -> Error {
    Error::new(&format_args!("expected {what}"))
}

impl<'de> Reader<'de> {
    pub fn new(bytes: &'de [u8], bounds: Bounds) -> Self {
        Self { rest: bytes, depth: 0, memory: 0, bounds, rewrite: None }
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&'de [u8]> {
        self.rest.split_off(..count).ok_or_else(|| expected("more bytes"))
    }

    #[inline]
    fn number(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    #[inline]
    fn counted(&mut self, width: usize) -> Result<&'de [u8]> {
        let length = self.number(width)? as usize;
        self.take(length)
    }

    #[inline(always)]
    fn token(&mut self) -> Result<Token<'de>> {
        let marker = self.take(1)?[0];
        // Within a kind, each next marker doubles the width of the number that follows.
        let width = |first: u8| 1usize << (marker - first);
        Ok(match marker {
            0x00..=0x7f => Token::Unsigned(marker.into()),
            0x80..=0x8f => Token::Map((marker & 0x0f).into()),
            0x90..=0x9f => Token::Array((marker & 0x0f).into()),
            0xa0..=0xbf => Token::String(self.take((marker & 0x1f).into())?),
            0xc0 => Token::Nil,
            0xc2 | 0xc3 => Token::Bool(marker == 0xc3),
            0xc4..=0xc6 => Token::Binary(self.counted(width(0xc4))?),
            0xca => Token::Float(f32::from_bits(self.number(4)? as u32).into()),
            0xcb => Token::Float(f64::from_bits(self.number(8)?)),
            0xcc..=0xcf => Token::Unsigned(self.number(width(0xcc))?),
            0xd0..=0xd3 => {
                let unused = 64 - 8 * width(0xd0);
                Token::Signed((self.number(width(0xd0))? << unused).cast_signed() >> unused)
            }
            0xd9..=0xdb => Token::String(self.counted(width(0xd9))?),
            0xdc | 0xdd => Token::Array(self.number(2 * width(0xdc))? as usize),
            0xde | 0xdf => Token::Map(self.number(2 * width(0xde))? as usize),
            0xe0..=0xff => Token::Signed(marker.cast_signed().into()),
            _ => return Err(expected("a value, not an extension")),
        })
    }

    /// The readers of single kinds stay out of line, so that each of the many types that use them costs one call.
    #[inline(never)]
    fn unsigned(&mut self) -> Result<u64> {
        match self.token()? {
            Token::Unsigned(number) => Ok(number),
            Token::Signed(number @ 0..) => Ok(number.unsigned_abs()),
            _ => Err(expected("a whole number of 0 or more")),
        }
    }

    #[inline(never)]
    fn signed(&mut self) -> Result<i128> {
        match self.token()? {
            Token::Unsigned(number) => Some(number.into()),
            Token::Signed(number) => Some(number.into()),
            Token::Binary(bytes) => bytes.try_into().ok().map(i128::from_be_bytes),
            _ => None,
        }
        .ok_or_else(|| expected("a whole number"))
    }

    fn narrow(&mut self) -> Result<i64> {
        self.signed()?.try_into().map_err(|_| expected("a number of 64 bits"))
    }

    #[inline(never)]
    fn float(&mut self) -> Result<f64> {
        match self.token()? {
            Token::Float(number) => Ok(number),
            Token::Unsigned(number) => Ok(number as f64),
            Token::Signed(number) => Ok(number as f64),
            _ => Err(expected("a number")),
        }
    }

    #[inline(never)]
    fn boolean(&mut self) -> Result<bool> {
        let Token::Bool(value) = self.token()? else { return Err(expected("true or false")) };
        Ok(value)
    }

    #[inline(never)]
    fn bytes(&mut self) -> Result<&'de [u8]> {
        let (Token::String(bytes) | Token::Binary(bytes)) = self.token()? else { return Err(expected("a string")) };
        Ok(bytes)
    }

    #[inline(never)]
    fn rewritten_bytes(&mut self) -> Result<Cow<'de, [u8]>> {
        let bytes = self.bytes()?;
        Ok(self.rewrite.map_or(Cow::Borrowed(bytes), |rewrite| rewrite(bytes)))
    }

    #[inline(never)]
    fn text(&mut self) -> Result<Cow<'de, str>> {
        let text = match self.rewritten_bytes()? {
            Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
        };
        text.ok_or_else(|| expected("UTF-8"))
    }

    #[inline]
    fn skip_marker(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn descend(&mut self) -> Result<()> {
        if self.depth == self.bounds.nesting {
            return Err(Error::new(&format_args!("values are nested deeper than the limit of {}", self.depth)));
        }
        self.depth += 1;
        Ok(())
    }

    #[inline(never)]
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.memory = self.memory.saturating_add(bytes);
        if self.memory > self.bounds.memory {
            let limit = self.bounds.memory >> 20;
            return Err(Error::new(&format_args!("it would take more memory than its limit of {limit} MiB")));
        }
        Ok(())
    }

    #[inline(never)]
    fn open(&mut self, map: bool) -> Result<Members<'_, 'de>> {
        let left = match (self.token()?, map) {
            (Token::Array(length), false) | (Token::Map(length), true) => length,
            _ => return Err(expected(if map { "a map" } else { "an array" })),
        };
        self.descend()?;
        Ok(Members { reader: self, left })
    }

    /// Passes over one value, however deep, without recursion.
    #[inline(never)]
    fn skip(&mut self) -> Result<()> {
        let mut values = 1u64;
        while values > 0 {
            values = (values - 1).saturating_add(match self.token()? {
                Token::Array(length) => length as u64,
                Token::Map(length) => 2 * length as u64,
                _ => 0,
            });
        }
        Ok(())
    }
}

struct Members<'r, 'de> {
    reader: &'r mut Reader<'de>,
    left: usize,
}

impl Members<'_, '_> {
    fn close(&mut self) -> Result<()> {
        self.reader.depth -= 1;
        if self.left == 0 { Ok(()) } else { Err(expected("fewer members")) }
    }
}

impl<'de> de::SeqAccess<'de> for Members<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        // The name of a field is one byte, and is not kept.
        if size_of::<S::Value>() > 1 {
            self.reader.spend(size_of::<S::Value>())?;
        }
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left.min(self.reader.rest.len()))
    }
}

impl<'de> de::MapAccess<'de> for Members<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.reader)
    }
}

/// A variant is its name alone, or a map from its name to its contents.
struct Variant<'r, 'de> {
    reader: &'r mut Reader<'de>,
    has_contents: bool,
}

impl<'r, 'de> Variant<'r, 'de> {
    fn contents(self) -> Result<&'r mut Reader<'de>> {
        if self.has_contents { Ok(self.reader) } else { Err(expected("a variant's contents")) }
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(&mut *self.reader)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        if self.has_contents { self.reader.skip() } else { Ok(()) }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.contents()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.contents()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.contents()?.deserialize_map(visitor)
    }
}

macro_rules! scalars {
    ($($($method:ident)+ => $visit:ident($read:ident);)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.$read()?)
        }
    )+)*};
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    scalars! {
        deserialize_bool => visit_bool(boolean);
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => visit_u64(unsigned);
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => visit_i64(narrow);
        deserialize_i128 => visit_i128(signed);
        deserialize_f32 deserialize_f64 => visit_f64(float);
        deserialize_identifier => visit_borrowed_bytes(bytes);
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text()? {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_str(&text),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.rewritten_bytes()? {
            Cow::Borrowed(bytes) => visitor.visit_borrowed_bytes(bytes),
            Cow::Owned(bytes) => visitor.visit_bytes(&bytes),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Error::new(&"untagged and flattened types cannot be decoded"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.skip_marker(0xc0) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_ignored_any(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        self.deserialize_ignored_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let mut members = self.open(false)?;
        let value = visitor.visit_seq(&mut members)?;
        members.close()?;
        Ok(value)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    /// A map's visitor reads to its end, so nothing is left to check, and the value is built in place.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let value = visitor.visit_map(self.open(true)?);
        self.depth -= 1;
        value
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.spend(size_of::<V::Value>())?;
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let has_contents = self.skip_marker(0x81);
        self.descend()?;
        let value = visitor.visit_enum(Variant { reader: self, has_contents });
        self.depth -= 1;
        value
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}
