//! The man page of a dialect's command.

use clap_mangen::roff::{Roff, bold, italic, roman};
use frontend::command::Command;
use frontend::flag::Flag;
use frontend::{Dialect, dialect};

/// What the manual says of one command.
pub struct Page {
    pub name: &'static str,
    synopsis: &'static str,
    pub options: Vec<Flag>,
}

impl Page {
    pub fn all(dialect: &dyn Dialect) -> Vec<Self> {
        let page = |&Command { name, help, .. }| Self { name, synopsis: help.synopsis, options: (help.flags)() };
        dialect.commands().iter().map(page).collect()
    }

    pub fn roff(&self, dialect: &dyn Dialect) -> String {
        let origin = dialect.title();
        let env = dialect::env_command(dialect);
        let document = dialect.manual_page();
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

    fn option(dialect: &dyn Dialect, command: &str, flag: &str) -> Option<Flag> {
        let page = Page::all(dialect).into_iter().find(|page| page.name == command).unwrap();
        page.options.into_iter().find(|option| option.name == flag)
    }

    #[test]
    fn every_option_is_described_in_words_that_a_shell_can_quote() {
        dialect::register(crate::dialects::ALL);
        for &dialect in dialect::all() {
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
        assert_eq!(option(&torque::Torque, "qdel", "-W").unwrap().operand, "seconds");
        assert_eq!(option(&torque::Torque, "qdel", "-p").unwrap().operand, "");
        assert_eq!(option(&torque::Torque, "qdel", "-m"), None);
    }
}
