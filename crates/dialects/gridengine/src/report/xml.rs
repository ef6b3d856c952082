//! XML laid out as Grid Engine's is, since some tools read it line by line.

use std::fmt::Display;
use std::io::{self, Write};

pub use frontend::text::escaped;

pub const DECLARATION: &str = "<?xml version='1.0'?>";
/// Where Grid Engine's documents say that their schemas are.
pub const SCHEMAS: &str = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas";

/// One element on each line, indented by two spaces.
pub struct Xml<'a> {
    out: &'a mut dyn Write,
    depth: usize,
}

/// The names and values of an element's attributes.
pub type Attributes<'a> = &'a [(&'static str, &'a dyn Display)];

impl<'a> Xml<'a> {
    /// A whole document. `schema` is the name of one of `qstat`'s.
    pub fn document(
        out: &'a mut dyn Write,
        root: &str,
        schema: Option<&str>,
        body: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let schema = schema.map(|schema| format!(" xmlns:xsd=\"{SCHEMAS}/qstat/{schema}.xsd\""));
        writeln!(out, "{DECLARATION}\n<{root} {}>", schema.unwrap_or_default())?;
        let mut xml = Self { out, depth: 1 };
        body(&mut xml)?;
        writeln!(xml.out, "</{root}>")
    }

    pub fn element(&mut self, name: &str, body: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.element_with(name, &[], body)
    }

    pub fn element_with(
        &mut self,
        name: &str,
        attributes: Attributes,
        body: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.start(name, attributes)?;
        self.out.write_all(b"\n")?;
        self.depth += 1;
        body(self)?;
        self.depth -= 1;
        writeln!(self.out, "{:1$}</{name}>", "", self.depth * 2)
    }

    /// An element that holds one `item` element for each of `items`. An empty list is left out.
    pub fn list<T>(
        &mut self,
        (name, item): (&str, &str),
        items: impl IntoIterator<Item = T>,
        mut body: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            return Ok(());
        }
        self.element(name, |xml| {
            for each in items {
                xml.element(item, |xml| body(xml, each))?;
            }
            Ok(())
        })
    }

    pub fn leaf(&mut self, name: &str, text: impl Display) -> io::Result<()> {
        self.leaf_with(name, &[], text)
    }

    /// One element for each text: none, for an absent option.
    pub fn leaves(&mut self, name: &str, texts: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
        for text in texts {
            self.leaf(name, text)?;
        }
        Ok(())
    }

    pub fn leaf_with(&mut self, name: &str, attributes: Attributes, text: impl Display) -> io::Result<()> {
        self.start(name, attributes)?;
        writeln!(self.out, "{}</{name}>", escaped(text))
    }

    fn start(&mut self, name: &str, attributes: Attributes) -> io::Result<()> {
        write!(self.out, "{:1$}<{name}", "", self.depth * 2)?;
        for (key, value) in attributes.iter() {
            write!(self.out, " {key}=\"{}\"", escaped(value))?;
        }
        self.out.write_all(b">")
    }
}
