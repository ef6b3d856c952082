//! The man page of a dialect's command.

use clap_mangen::roff::{Roff, bold, italic, roman};
use frontend::command::Command;
use frontend::flag::Flag;
use model::job::DialectName;

/// What the manual says of one command.
pub struct Page {
    pub name: &'static str,
    synopsis: &'static str,
    pub options: Vec<Flag>,
}

impl Page {
    pub fn all(dialect: DialectName) -> Vec<Self> {
        let page = |&Command { name, help, .. }| Self { name, synopsis: help.synopsis, options: (help.flags)() };
        let commands = if dialect == DialectName::TORQUE { torque::COMMANDS } else { gridengine::COMMANDS };
        commands.iter().map(page).collect()
    }

    pub fn roff(&self, dialect: DialectName) -> String {
        let (origin, env, document) = match dialect {
            DialectName::FIRST => ("Grid Engine", "gridmill env", "compatibility.md"),
            DialectName::TORQUE => ("Torque or Maui", "gridmill env --torque", "torque.md"),
        };
        let mut page = Roff::new();
        page.control("TH", [&self.name.to_uppercase(), "1", "\"\"", &format!("Gridmill {}", wire::VERSION)]);
        page.control("SH", ["NAME"]).text([roman(format!("{} - Gridmill's version of a {origin} command", self.name))]);
        page.control("SH", ["SYNOPSIS"]);
        for line in self.synopsis.lines().map(str::trim) {
            if line.starts_with(self.name) {
                page.control("br", []);
            }
            page.text([roman(line)]);
        }
        page.control("SH", ["DESCRIPTION"]).text([
            bold(format!("eval \"$({env})\"")),
            roman(format!(" puts this command on PATH. What it does, and where that differs from {origin}, is in ")),
            italic(format!("share/doc/gridmill/{document}")),
            roman(" under /usr or /usr/local."),
        ]);
        if !self.options.is_empty() {
            page.control("SH", ["OPTIONS"]);
            for Flag { name, operand, help, .. } in &self.options {
                page.control("TP", []).text([bold(*name), roman(" "), italic(*operand)]).text([roman(*help)]);
            }
        }
        page.control("SH", ["SEE ALSO"]).text([bold("gridmill"), roman("(1)")]).render()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn option(dialect: DialectName, command: &str, flag: &str) -> Option<Flag> {
        let page = Page::all(dialect).into_iter().find(|page| page.name == command).unwrap();
        page.options.into_iter().find(|option| option.name == flag)
    }

    #[test]
    fn every_option_is_described_in_words_that_a_shell_can_quote() {
        for dialect in [DialectName::FIRST, DialectName::TORQUE] {
            for page in Page::all(dialect) {
                assert_eq!(page.roff(dialect).matches(".TP\n").count(), page.options.len(), "{}", page.name);
                for Flag { name, help, .. } in &page.options {
                    assert!(!help.is_empty() && !help.contains('\\'), "{} {name}", page.name);
                }
            }
        }
    }

    #[test]
    fn torques_refused_letters_are_not_offered() {
        assert_eq!(option(DialectName::TORQUE, "qdel", "-W").unwrap().operand, "seconds");
        assert_eq!(option(DialectName::TORQUE, "qdel", "-p").unwrap().operand, "");
        assert_eq!(option(DialectName::TORQUE, "qdel", "-m"), None);
    }
}
