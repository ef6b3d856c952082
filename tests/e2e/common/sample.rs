//! Values of a stored or sent type in which every field is set, and which between them hold every variant of every enum.
//!
//! They are built through the type's own `Deserialize`, which lists its fields and variants, so none can be forgotten.

use std::collections::BTreeSet;

use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

/// A list lies this often within itself at most, so that trees end.
const MOST_RECURSION: usize = 2;

/// Makes the values. No two numbers or texts that it gives are equal, but for those of one byte or two.
#[derive(Default)]
pub struct Sampler {
    last_number: u32,
    /// The fields and variants that lead to the value that is being built.
    path: Vec<&'static str>,
    /// The variants that are being built.
    open: Vec<Choice>,
    /// The variants of the current type within which every variant has been built too.
    finished: BTreeSet<Choice>,
    /// How often an enum has been left with variants that are not finished.
    unfinished: usize,
    /// Each field and variant that has been built, after the one that it is within.
    pub names: BTreeSet<(&'static str, &'static str)>,
}

/// The field or variant that holds an enum, the enum, and one of its variants.
type Choice = (&'static str, &'static str, &'static str);

impl Sampler {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn values<T: DeserializeOwned>(&mut self) -> Vec<T> {
        self.values_within("")
    }

    pub fn values_within<T: DeserializeOwned>(&mut self, root: &'static str) -> Vec<T> {
        self.finished.clear();
        self.path = vec![root];
        let mut values = Vec::new();
        loop {
            self.unfinished = 0;
            values.push(T::deserialize(&mut *self).unwrap());
            if self.unfinished == 0 {
                return values;
            }
        }
    }

    fn parent(&self) -> &'static str {
        self.path.last().copied().unwrap_or_default()
    }

    fn number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    fn small_number(&mut self) -> u32 {
        1 + self.number() % 100
    }

    fn fraction(&mut self) -> f64 {
        f64::from(self.small_number()) + 0.5
    }

    fn text(&mut self) -> String {
        format!("text{}", self.number())
    }

    fn bytes(&mut self) -> Vec<u8> {
        self.text().into_bytes()
    }

    fn truth(&mut self) -> bool {
        true
    }

    fn within<T>(&mut self, name: &'static str, build: impl FnOnce(&mut Self) -> T) -> T {
        self.names.insert((self.parent(), name));
        self.path.push(name);
        let value = build(self);
        self.path.pop();
        value
    }

    fn list_length(&self) -> usize {
        let repeats = self.path.iter().filter(|name| Some(*name) == self.path.last()).count();
        usize::from(repeats <= MOST_RECURSION)
    }
}

macro_rules! scalars {
    ($($($method:ident)+ => $visit:ident($make:ident);)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.$make().into())
        }
    )+)*};
}

impl<'de> Deserializer<'de> for &mut Sampler {
    type Error = Error;

    scalars! {
        deserialize_bool => visit_bool(truth);
        deserialize_u8 deserialize_u16 deserialize_i8 deserialize_i16 => visit_u64(small_number);
        deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64 => visit_u64(number);
        deserialize_i128 => visit_i128(number);
        deserialize_f32 deserialize_f64 => visit_f64(fraction);
        deserialize_str deserialize_string => visit_string(text);
        deserialize_bytes deserialize_byte_buf => visit_byte_buf(bytes);
    }

    serde::forward_to_deserialize_any! { unit unit_struct identifier ignored_any }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_char('c')
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Members { left: self.list_length(), sampler: self })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Members { sampler: self, left: length })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Members { left: self.list_length(), sampler: self })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(Fields { sampler: self, left: fields })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        // No variant is built within itself, so that recursive enums end.
        let mut choices: Vec<Choice> = variants.iter().map(|&variant| (self.parent(), name, variant)).collect();
        choices.retain(|choice| !self.open.contains(choice));
        let choice = *choices.iter().find(|choice| !self.finished.contains(choice)).unwrap_or(&choices[0]);
        let unfinished_before = self.unfinished;
        self.open.push(choice);
        let value = self.within(choice.2, |sampler| visitor.visit_enum(Variant { sampler, name: choice.2 }));
        self.open.pop();
        if self.unfinished == unfinished_before {
            self.finished.insert(choice);
        }
        if choices.iter().any(|choice| !self.finished.contains(choice)) {
            self.unfinished += 1;
        }
        value
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Members<'a> {
    sampler: &'a mut Sampler,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Members<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        seed.deserialize(&mut *self.sampler).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Members<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.sampler)
    }
}

struct Fields<'a> {
    sampler: &'a mut Sampler,
    left: &'static [&'static str],
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.left.first().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let name = self.left[0];
        self.left = &self.left[1..];
        self.sampler.within(name, |sampler| seed.deserialize(sampler))
    }
}

struct Variant<'a> {
    sampler: &'a mut Sampler,
    name: &'static str,
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(StrDeserializer::new(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.sampler)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.sampler.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.sampler.deserialize_struct(self.name, fields, visitor)
    }
}
