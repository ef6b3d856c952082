//! Values into bytes.

use serde::Serialize;
use serde::ser::{self, Serializer};

use crate::{Error, NameVisitor, Result};

pub struct Writer<'a>(pub &'a mut Vec<u8>, pub Option<&'a mut dyn NameVisitor>);

/// The markers of one kind of value that has a length.
struct Markers {
    /// The first of the markers that hold the length themselves, and how many of them there are.
    fixed: (u8, usize),
    one_byte: Option<u8>,
    /// The next marker is that for four bytes.
    two_bytes: u8,
}

const STRING: Markers = Markers { fixed: (0xa0, 32), one_byte: Some(0xd9), two_bytes: 0xda };
const BINARY: Markers = Markers { fixed: (0, 0), one_byte: Some(0xc4), two_bytes: 0xc5 };
const ARRAY: Markers = Markers { fixed: (0x90, 16), one_byte: None, two_bytes: 0xdc };
const MAP: Markers = Markers { fixed: (0x80, 16), one_byte: None, two_bytes: 0xde };

impl<'a> Writer<'a> {
    fn marked(&mut self, marker: u8, bytes: &[u8]) {
        self.0.push(marker);
        self.0.extend_from_slice(bytes);
    }

    #[inline(never)]
    fn unsigned(&mut self, number: u64) {
        let bytes = number.to_be_bytes();
        match number {
            ..0x80 => self.0.push(bytes[7]),
            0x80..=0xff => self.marked(0xcc, &bytes[7..]),
            0x100..=0xffff => self.marked(0xcd, &bytes[6..]),
            0x1_0000..=0xffff_ffff => self.marked(0xce, &bytes[4..]),
            _ => self.marked(0xcf, &bytes),
        }
    }

    #[inline(never)]
    fn signed(&mut self, number: i64) {
        let bytes = number.to_be_bytes();
        match number {
            0.. => self.unsigned(number.unsigned_abs()),
            -32..0 => self.0.push(bytes[7]),
            -0x80..-32 => self.marked(0xd0, &bytes[7..]),
            -0x8000..-0x80 => self.marked(0xd1, &bytes[6..]),
            -0x8000_0000..-0x8000 => self.marked(0xd2, &bytes[4..]),
            _ => self.marked(0xd3, &bytes),
        }
    }

    /// Frames and database rows hold less than 4 GiB, so whatever has a longer length is refused there.
    #[inline]
    fn length(&mut self, kind: &Markers, length: usize) {
        let bytes = (length as u32).to_be_bytes();
        match kind.one_byte {
            _ if length < kind.fixed.1 => self.0.push(kind.fixed.0 | bytes[3]),
            Some(marker) if length <= 0xff => self.marked(marker, &bytes[3..]),
            _ if length <= 0xffff => self.marked(kind.two_bytes, &bytes[2..]),
            _ => self.marked(kind.two_bytes + 1, &bytes),
        }
    }

    #[inline(never)]
    fn string(&mut self, text: &str) {
        self.length(&STRING, text.len());
        self.0.extend_from_slice(text.as_bytes());
    }

    #[inline(never)]
    fn enter(&mut self, name: &'static str, is_variant: bool) {
        self.length(&STRING, name.len());
        self.0.extend_from_slice(name.as_bytes());
        if let Some(visitor) = &mut self.1 {
            visitor.enter(name, is_variant, self.0);
        }
    }

    #[inline]
    fn leave(&mut self) {
        if self.1.is_some() {
            self.tell_of_leaving();
        }
    }

    #[cold]
    fn tell_of_leaving(&mut self) {
        if let Some(visitor) = &mut self.1 {
            visitor.leave(self.0);
        }
    }

    #[inline(never)]
    fn variant(&mut self, name: &'static str) {
        self.0.push(MAP.fixed.0 | 1);
        self.enter(name, true);
    }

    #[inline(never)]
    fn open(&mut self, kind: &Markers, length: usize) {
        self.length(kind, length);
    }

    fn open_counted<'w>(&'w mut self, kind: &Markers, length: Option<usize>) -> Counted<'w, 'a> {
        let blank = length.is_none().then_some(self.0.len() + 1);
        match length {
            Some(length) => self.open(kind, length),
            None => self.marked(kind.two_bytes + 1, &[0; 4]),
        }
        Counted { writer: self, count: 0, blank }
    }
}

/// A sequence or a map, whose length may be known only at its end.
pub struct Counted<'w, 'a> {
    writer: &'w mut Writer<'a>,
    count: u32,
    blank: Option<usize>,
}

impl Counted<'_, '_> {
    fn close(self) -> Result<()> {
        if let Some(at) = self.blank {
            self.writer.0[at..at + 4].copy_from_slice(&self.count.to_be_bytes());
        }
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident($writer:ident, $value:ident: $type:ty) => $write:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result<()> {
            let $writer = self;
            $write;
            Ok(())
        }
    )*};
}

impl<'w, 'a> Serializer for &'w mut Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Counted<'w, 'a>;
    type SerializeMap = Counted<'w, 'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(w, value: bool) => w.0.push(0xc2 | u8::from(value));
        serialize_u8(w, value: u8) => w.unsigned(value.into());
        serialize_u16(w, value: u16) => w.unsigned(value.into());
        serialize_u32(w, value: u32) => w.unsigned(value.into());
        serialize_u64(w, value: u64) => w.unsigned(value);
        serialize_i8(w, value: i8) => w.signed(value.into());
        serialize_i16(w, value: i16) => w.signed(value.into());
        serialize_i32(w, value: i32) => w.signed(value.into());
        serialize_i64(w, value: i64) => w.signed(value);
        serialize_f32(w, value: f32) => w.marked(0xca, &value.to_be_bytes());
        serialize_f64(w, value: f64) => w.marked(0xcb, &value.to_be_bytes());
        serialize_char(w, value: char) => w.string(value.encode_utf8(&mut [0; 4]));
        serialize_str(w, value: &str) => w.string(value);
        serialize_bytes(w, value: &[u8]) => { w.open(&BINARY, value.len()); w.0.extend_from_slice(value) };
        serialize_unit_struct(w, _name: &'static str) => w.open(&ARRAY, 0);
    }

    /// MessagePack's integers end at 64 bits; a wider one is its sixteen bytes.
    fn serialize_i128(self, value: i128) -> Result<()> {
        match i64::try_from(value) {
            Ok(narrow) => self.serialize_i64(narrow),
            Err(_) => self.serialize_bytes(&value.to_be_bytes()),
        }
    }

    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<()> {
        self.0.push(0xc0);
        Ok(())
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<()> {
        self.enter(variant, true);
        self.leave();
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<()> {
        self.variant(variant);
        value.serialize(&mut *self)?;
        self.leave();
        Ok(())
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Counted<'w, 'a>> {
        Ok(self.open_counted(&ARRAY, length))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Counted<'w, 'a>> {
        Ok(self.open_counted(&MAP, length))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Self> {
        self.open(&ARRAY, length);
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Self> {
        self.serialize_tuple(length)
    }

    #[inline]
    fn serialize_tuple_variant(self, _: &'static str, _: u32, variant: &'static str, length: usize) -> Result<Self> {
        self.variant(variant);
        self.serialize_tuple(length)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, length: usize) -> Result<Self> {
        self.open(&MAP, length);
        Ok(self)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Self> {
        self.variant(variant);
        self.serialize_struct(name, length)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl ser::SerializeSeq for Counted<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.count += 1;
        value.serialize(&mut *self.writer)
    }

    fn end(self) -> Result<()> {
        self.close()
    }
}

impl ser::SerializeMap for Counted<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.count += 1;
        key.serialize(&mut *self.writer)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        value.serialize(&mut *self.writer)
    }

    fn end(self) -> Result<()> {
        self.close()
    }
}

/// The compounds whose length is known from the start: their members follow one another, with or without names.
macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?) $(then $end:ident)?;)*) => {$(
        impl ser::$trait for &mut Writer<'_> {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<()> {
                $(self.enter($name, false);)?
                value.serialize(&mut **self)?;
                $(let _ = $name; self.leave();)?
                Ok(())
            }

            #[inline]
            fn end(self) -> Result<()> {
                $(self.$end();)?
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field() then leave;
    SerializeStruct::serialize_field(name);
    SerializeStructVariant::serialize_field(name) then leave;
}
