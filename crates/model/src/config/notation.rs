//! How each type of value is written and read. Reading what was written gives the same value.

use std::collections::HashSet;

use crate::{Amount, Name, NameValue, Span, Spelled, ValueType};

/// The cause of an error and its remedy, without the place.
pub type Problem = String;

/// Where the same value is written differently from one attribute to the next.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// `none` and `false`, not `NONE` and `FALSE`.
    pub lower_case: bool,
    /// Between the members of a list, in place of their own.
    pub separator: Option<&'static str>,
    /// `1.5`, not `1.500000`.
    pub short_numbers: bool,
}

impl Style {
    pub const PLAIN: Self = Self { lower_case: false, separator: None, short_numbers: false };

    fn word(self, word: &str) -> String {
        if self.lower_case { word.to_lowercase() } else { word.into() }
    }
}

/// What is done with the given members of a list. Any other value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amend {
    /// Members that are there stay as they are.
    Add,
    /// Members that are there take the new value, and the others are added.
    Modify,
    Delete,
    Replace,
}

/// A name within a value, with what it is set to.
pub type Mention<'a> = (&'a Name, Option<&'a Name>);

/// A type whose values have a text in configuration files.
pub trait Notation: Clone + PartialEq {
    fn read(text: &str) -> Result<Self, Problem>;
    fn write(&self, style: Style) -> String;

    /// The list without members, if this is a list.
    fn empty() -> Option<Self> {
        None
    }

    /// Returns a note for each member that was left alone.
    fn merge(&mut self, how: Amend, given: Self) -> Result<Vec<String>, Problem> {
        if how == Amend::Delete {
            return Err("it is not a list, so nothing can be deleted from it; set it with -mattr".into());
        }
        *self = given;
        Ok(Vec::new())
    }

    fn mentions(&self) -> Vec<Mention<'_>> {
        Vec::new()
    }

    fn rename(&mut self, _rename: &dyn Fn(&mut Name)) {}
}

pub fn is_none(text: &str) -> bool {
    text.eq_ignore_ascii_case("none")
}

/// Gives an enum its words. The first word of each variant is written; all are read, in either case.
macro_rules! words {
    ($type:ty { $($variant:ident = $word:literal $(| $alias:literal)*,)* }) => {
        impl $crate::config::Notation for $type {
            fn read(text: &str) -> Result<Self, $crate::config::Problem> {
                $(if [$word $(, $alias)*].iter().any(|word| word.eq_ignore_ascii_case(text)) {
                    return Ok(Self::$variant);
                })*
                Err(format!("\"{text}\" is not one of {}", [$($word),*].join(", ")))
            }

            fn write(&self, _: $crate::config::Style) -> String {
                match self { $(Self::$variant => $word.into(),)* }
            }
        }
    };
}
pub(super) use words;

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Notation for $type {
            fn read(text: &str) -> Result<Self, Problem> {
                text.parse().map_err(|_| format!("\"{text}\" is not a whole number from {} to {}", Self::MIN, Self::MAX))
            }

            fn write(&self, _: Style) -> String {
                self.to_string()
            }
        }
    )*};
}
integers!(i32, u32, u64);

impl Notation for f64 {
    fn read(text: &str) -> Result<Self, Problem> {
        text.parse().ok().filter(|real: &Self| real.is_finite()).ok_or_else(|| format!("\"{text}\" is not a number"))
    }

    fn write(&self, style: Style) -> String {
        let fixed = format!("{self:.6}");
        if style.short_numbers || fixed.parse() != Ok(*self) { self.to_string() } else { fixed }
    }
}

impl Notation for bool {
    fn read(text: &str) -> Result<Self, Problem> {
        ValueType::Bool.parse_amount(text).map(|amount| amount != Amount::ZERO).map_err(|bad| bad.to_string())
    }

    fn write(&self, style: Style) -> String {
        style.word(if *self { "TRUE" } else { "FALSE" })
    }
}

/// Any text that a line of a file can hold.
impl Notation for Name {
    fn read(text: &str) -> Result<Self, Problem> {
        let problem = match text.trim() {
            "" => "is empty; write a value, or NONE",
            text if text.contains(|c: char| c.is_control() && c != '\t') => "holds a control character",
            text if text.split_whitespace().any(|word| word.starts_with('#')) => "holds a \"#\" that starts a comment",
            text if text.ends_with('\\') => "ends in a backslash, which continues a line",
            text => return Ok(text.into()),
        };
        Err(format!("{text:?} {problem}"))
    }

    fn write(&self, _: Style) -> String {
        self.to_string()
    }

    fn mentions(&self) -> Vec<Mention<'_>> {
        vec![(self, None)]
    }

    fn rename(&mut self, rename: &dyn Fn(&mut Name)) {
        rename(self);
    }
}

impl<T: Notation> Notation for Option<T> {
    fn read(text: &str) -> Result<Self, Problem> {
        if is_none(text) { Ok(None) } else { T::read(text).map(Some) }
    }

    fn write(&self, style: Style) -> String {
        self.as_ref().map_or_else(|| style.word("NONE"), |value| value.write(style))
    }

    fn mentions(&self) -> Vec<Mention<'_>> {
        self.iter().flat_map(T::mentions).collect()
    }
}

/// A value that is only ever shown as it was typed.
pub trait Typed: Clone + PartialEq {
    fn parse(text: &str) -> Result<Self, Problem>;

    fn names(&self) -> Vec<&Name> {
        Vec::new()
    }
}

impl Typed for Span {
    fn parse(text: &str) -> Result<Self, Problem> {
        ValueType::Time.parse_amount(text).map(Amount::to_span).map_err(|bad| bad.to_string())
    }
}

impl Typed for Amount {
    fn parse(text: &str) -> Result<Self, Problem> {
        ValueType::Memory.parse_amount(text).map_err(|bad| bad.to_string())
    }
}

impl<T: Typed> Notation for Spelled<T> {
    fn read(text: &str) -> Result<Self, Problem> {
        Ok(Self::new(T::parse(text)?, Name::read(text)?))
    }

    fn write(&self, _: Style) -> String {
        self.text.to_string()
    }

    fn mentions(&self) -> Vec<Mention<'_>> {
        self.value.names().into_iter().map(|name| (name, None)).collect()
    }
}

/// A declaration's default.
pub(super) fn written<T: Notation>(text: &'static str) -> T {
    T::read(text).expect("a default is written in its own notation")
}

/// A member of a list, in which no name comes twice.
pub trait Member: Clone + PartialEq {
    const SEPARATOR: &str;
    fn read_member(word: &str) -> Result<Self, Problem>;
    fn write_member(&self) -> String;
    fn mention(&self) -> Mention<'_>;
    fn name_mut(&mut self) -> &mut Name;
}

impl Member for Name {
    const SEPARATOR: &str = " ";

    fn read_member(word: &str) -> Result<Self, Problem> {
        Self::read(word)
    }

    fn write_member(&self) -> String {
        self.to_string()
    }

    fn mention(&self) -> Mention<'_> {
        (self, None)
    }

    fn name_mut(&mut self) -> &mut Name {
        self
    }
}

impl Member for NameValue {
    const SEPARATOR: &str = ",";

    fn read_member(word: &str) -> Result<Self, Problem> {
        Name::read(word)?;
        match word.split_once('=').unwrap_or((word, "")) {
            ("", _) => Err(format!("\"{word}\" has no name before its \"=\"")),
            (name, value) => Ok(Self::new(name, value)),
        }
    }

    fn write_member(&self) -> String {
        if self.value.is_empty() { self.name.to_string() } else { self.to_string() }
    }

    fn mention(&self) -> Mention<'_> {
        (&self.name, Some(&self.value))
    }

    fn name_mut(&mut self) -> &mut Name {
        &mut self.name
    }
}

/// The members of a list, which commas or blanks part. The blanks in `gpu=2(0 1)` do not.
pub fn list_words(text: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    let mut in_names = false;
    let parts = move |c: char| {
        in_names = if c == '(' { previous.is_ascii_digit() } else { in_names && c != ')' };
        previous = c;
        !in_names && (c == ',' || c.is_whitespace())
    };
    text.split(parts).filter(|word| !word.is_empty())
}

impl<T: Member> Notation for Vec<T> {
    fn read(text: &str) -> Result<Self, Problem> {
        let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let mut list: Self =
            list_words(&tight).filter(|word| !is_none(word)).map(T::read_member).collect::<Result<_, _>>()?;
        if repeated(&list).is_none() {
            return Ok(list);
        }
        drop_repeats(&mut list);
        match repeated(&list) {
            Some(name) => Err(format!("\"{name}\" is given two values; keep one")),
            None => Ok(list),
        }
    }

    fn write(&self, style: Style) -> String {
        if self.is_empty() {
            return style.word("NONE");
        }
        self.iter().map(T::write_member).collect::<Vec<_>>().join(style.separator.unwrap_or(T::SEPARATOR))
    }

    fn empty() -> Option<Self> {
        Some(Vec::new())
    }

    fn merge(&mut self, how: Amend, given: Self) -> Result<Vec<String>, Problem> {
        // Once shortcuts have become names, two members may turn out to be one.
        if let Some(name) = repeated(&given) {
            return Err(format!("\"{name}\" is given two values; keep one"));
        }
        let mut notes = Vec::new();
        if how == Amend::Replace || (how == Amend::Modify && given.is_empty()) {
            self.clear();
        }
        for member in given {
            let name = member.mention().0;
            match (self.iter().position(|old| old.mention().0 == name), how) {
                (None, Amend::Delete) => notes.push(format!("\"{name}\" is not in the list")),
                (None, _) => self.push(member),
                (Some(_), Amend::Add) => notes.push(format!("\"{name}\" is already in the list, and stays as it is")),
                (Some(at), Amend::Delete) => drop(self.remove(at)),
                (Some(at), _) => self[at] = member,
            }
        }
        Ok(notes)
    }

    fn mentions(&self) -> Vec<Mention<'_>> {
        self.iter().map(T::mention).collect()
    }

    fn rename(&mut self, rename: &dyn Fn(&mut Name)) {
        for member in self.iter_mut() {
            rename(member.name_mut());
        }
        if repeated(self).is_some() {
            drop_repeats(self);
        }
    }
}

fn repeated<T: Member>(list: &[T]) -> Option<&Name> {
    let mut seen = HashSet::with_capacity(list.len());
    list.iter().map(|member| member.mention().0).find(|name| !seen.insert(*name))
}

fn drop_repeats<T: Member>(list: &mut Vec<T>) {
    let mut seen = HashSet::new();
    list.retain(|member| seen.insert(member.write_member()));
}
