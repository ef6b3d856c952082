//! Lists of attributes, as `qstat -f` and the XML of `qstat` and `pbsnodes` print them.

use std::io::{self, Write};

use frontend::text::escaped;
use itertools::join;
use model::Timestamp;

use crate::units;

/// A line is broken after a comma if the next item would pass this column, and within a word just after it.
const WIDTH: usize = 77;
const TAB_WIDTH: usize = 8;

enum Value {
    Text(String),
    /// A date in text, and epoch seconds in XML.
    Time(Timestamp),
}

/// Names and values, in the order in which they are printed.
#[derive(Default)]
pub struct Attributes(Vec<(String, Value)>);

impl Attributes {
    /// One without a value is left out. The name of a resource is its submitter's text, and becomes a tag.
    pub fn add(&mut self, name: impl AsRef<str>, value: impl ToString) {
        let text = value.to_string();
        if !text.is_empty() {
            let name = name.as_ref().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
            self.0.push((name, Value::Text(text)));
        }
    }

    pub fn maybe(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    pub fn time(&mut self, name: &str, time: impl Into<Option<Timestamp>>) {
        self.0.extend(time.into().map(|time| (name.into(), Value::Time(time))));
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| is_wanted(name));
    }

    /// A line for each, and an empty one after them.
    pub fn write_lines(&self, out: &mut dyn Write, indent: &str, wrap: bool) -> io::Result<()> {
        for (name, value) in &self.0 {
            let text = match value {
                Value::Text(text) => printed_value(text),
                Value::Time(time) => units::ctime(*time),
            };
            let head = format!("{indent}{name} = ");
            writeln!(out, "{head}{}", if wrap { wrapped(&text, head.len()) } else { text })?;
        }
        writeln!(out)
    }

    /// A name with a dot becomes an element within another.
    pub fn write_xml(&self, out: &mut dyn Write) -> io::Result<()> {
        let group = |name: &'_ str| name.split_once('.').map(|(group, _)| group.to_owned());
        for run in self.0.chunk_by(|a, b| group(&a.0) == group(&b.0)) {
            let group = group(&run[0].0);
            if let Some(group) = &group {
                write!(out, "<{group}>")?;
            }
            for (name, value) in run {
                let tag = name.split_once('.').map_or(name.as_str(), |(_, tag)| tag);
                let text = match value {
                    Value::Text(text) => escaped(text).to_string(),
                    Value::Time(time) => time.seconds().to_string(),
                };
                write!(out, "<{tag}>{text}</{tag}>")?;
            }
            if let Some(group) = &group {
                write!(out, "</{group}>")?;
            }
        }
        Ok(())
    }
}

/// A user's text, such that it cannot pass for another line. Tabs stay, so that `qmgr` reads back what it printed.
pub fn printed_value(text: &str) -> String {
    join(text.split('\t').map(model::text::one_line), "\t")
}

pub fn boolean(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

fn wrapped(text: &str, mut column: usize) -> String {
    let mut lines = String::new();
    for (at, item) in text.split_inclusive(',').enumerate() {
        let starts_line = at > 0 && column + item.len() > WIDTH;
        for (within, c) in item.chars().enumerate() {
            if column > WIDTH + 1 || starts_line && within == 0 {
                lines += "\n\t";
                column = TAB_WIDTH;
            }
            lines.push(c);
            column += 1;
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_values_break_after_a_comma_or_else_within_a_word() {
        let short = "a".repeat(40);
        let long = "b".repeat(80);
        assert_eq!(wrapped(&format!("{short},{short}"), 20), format!("{short},\n\t{short}"));
        assert_eq!(wrapped(&long, 20), format!("{}\n\t{}", &long[..59], &long[59..]));
    }

    #[test]
    fn xml_nests_dotted_names_and_keeps_text_on_one_line() {
        let mut attributes = Attributes::default();
        let mut out = Vec::new();
        for (name, text) in [("a", "<&\n"), ("r.x", "1"), ("r.y", "2"), ("r.<z>", "3"), ("b", "")] {
            attributes.add(name, text);
        }
        attributes.time("t", Timestamp::from_seconds(5));
        attributes.write_xml(&mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "<a>&lt;&amp;&#10;</a><r><x>1</x><y>2</y><_z_>3</_z_></r><t>5</t>");
    }
}
