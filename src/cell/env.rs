//! `gridmill env`: what a shell needs to find a cell.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cell::Cell;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches};
use frontend::{Dialect, dialect};
use itertools::join;

/// `libdrmaa.so`, if it is installed beside the binary or in `../lib`.
pub fn drmaa_library() -> io::Result<Option<PathBuf>> {
    let binary = std::env::current_exe()?;
    let places =
        [binary.with_file_name("libdrmaa.so"), binary.ancestors().nth(2).unwrap_or(&binary).join("lib/libdrmaa.so")];
    Ok(places.into_iter().find(|path| path.exists()))
}

/// Where, under `share`, a dialect has its man pages and completions. Other packages own the usual places of `qsub`'s.
pub fn manual_directory(dialect: &dyn Dialect) -> String {
    format!("gridmill/{}", dialect.keyword())
}

/// A package has the binary in `PREFIX/lib/gridmill`.
fn installed_manual(dialect: &dyn Dialect) -> io::Result<Option<PathBuf>> {
    let binary = std::env::current_exe()?;
    let manual = binary.ancestors().nth(3).map(|prefix| prefix.join("share").join(manual_directory(dialect)));
    Ok(manual.filter(|manual| manual.is_dir()))
}

/// The variables that name a cell, besides `PATH`.
pub fn variables(cell: &Cell, dialect: &dyn Dialect) -> io::Result<Vec<(&'static str, OsString)>> {
    let mut variables = vec![(cell::ROOT_VARIABLE, cell.root().into())];
    variables.extend(dialect.variables(cell));
    if let Some(library) = drmaa_library()? {
        variables.push(("DRMAA_LIBRARY_PATH", library.into()));
    }
    Ok(variables)
}

/// The variables that tools would take for a sign of another dialect than this one.
fn foreign_variables(cell: &Cell, own: &dyn Dialect) -> BTreeSet<String> {
    let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let mut names = BTreeSet::new();
    for other in dialect::all().iter().filter(|other| other.name() != own.name()) {
        let Some(prefix) = other.variable_prefix() else { continue };
        names.extend(other.variables(cell).into_iter().map(|(name, _)| name.to_owned()));
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names.extend(inherited.filter(|name| name.starts_with(prefix) && is_plain(name)));
    }
    names
}

/// The dialect that a command line chooses. Each but the default one has a flag, such as `--torque`.
pub struct DialectFlag(pub &'static dyn Dialect);

impl clap::Args for DialectFlag {
    fn augment_args(mut command: clap::Command) -> clap::Command {
        command = command.group(ArgGroup::new("dialect"));
        for dialect in &crate::dialects::ALL[1..] {
            let help =
                format!("The commands of {}, in place of {}'s", dialect.title(), crate::dialects::ALL[0].title());
            let flag = Arg::new(dialect.keyword()).long(dialect.keyword());
            command = command.arg(flag.action(ArgAction::SetTrue).group("dialect").help(help));
        }
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for DialectFlag {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let chosen = crate::dialects::ALL[1..].iter().find(|dialect| matches.get_flag(dialect.keyword()));
        Ok(Self(*chosen.unwrap_or(&crate::dialects::ALL[0])))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// The family of shells that a script is written for.
#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Posix,
    Csh,
}

pub fn exports(cell: &Cell, dialect: &dyn Dialect, shell: Shell) -> io::Result<Vec<u8>> {
    let mut script = Script { shell, text: Vec::new() };
    match shell {
        Shell::Posix => script.export("PATH", dialect.links(cell), "\"${PATH:+:$PATH}\""),
        Shell::Csh => script.line("set path = ( ", dialect.links(cell), " $path:q )"),
    }
    let foreign = foreign_variables(cell, dialect);
    if shell == Shell::Csh {
        for name in &foreign {
            script.command(format!("unsetenv {name}"));
        }
    } else if !foreign.is_empty() {
        script.command(format!("unset {}", join(&foreign, " ")));
    }
    for (name, value) in variables(cell, dialect)? {
        script.export(name, value, "");
    }
    if let Some(manual) = installed_manual(dialect)? {
        script.add_manual(&manual);
    }
    Ok(script.text)
}

struct Script {
    shell: Shell,
    /// It is bytes, since a path may be.
    text: Vec<u8>,
}

impl Script {
    /// csh's `eval` makes one line of them all.
    fn command(&mut self, command: impl AsRef<[u8]>) {
        self.text.extend(command.as_ref());
        self.text.extend(if self.shell == Shell::Csh { ";\n" } else { "\n" }.bytes());
    }

    /// Only `word` is quoted.
    fn line(&mut self, before: &str, word: impl AsRef<OsStr>, after: &str) {
        let quoted = |&byte: &u8| match (self.shell, byte) {
            // csh looks for history within single quotes too, and tcsh may be set to look for escapes.
            (_, b'\'') | (Shell::Csh, b'!' | b'\\') => vec![b'\'', b'\\', byte, b'\''],
            (Shell::Csh, b'\n') => vec![b'\\', byte],
            _ => vec![byte],
        };
        let word: Vec<u8> = word.as_ref().as_bytes().iter().flat_map(quoted).collect();
        self.command([before.as_bytes(), b"'", &word, b"'", after.as_bytes()].concat());
    }

    fn export(&mut self, name: &str, value: impl AsRef<OsStr>, after: &str) {
        let before = if self.shell == Shell::Csh { format!("setenv {name} ") } else { format!("export {name}=") };
        self.line(&before, value, after);
    }

    /// An empty element of `MANPATH` stands for the system's own pages.
    fn add_manual(&mut self, manual: &Path) {
        if self.shell == Shell::Csh {
            self.command("if ($?MANPATH == 0) setenv MANPATH ''");
            return self.export("MANPATH", manual.join("man"), "\":${MANPATH}\"");
        }
        self.export("MANPATH", manual.join("man"), "\":${MANPATH-}\"");
        for (file, sign) in [("completions.bash", "BASH_VERSION"), ("completions.zsh", "ZSH_VERSION")] {
            self.line(&format!("case ${{{sign}:+yes}}$- in yes*i*) . "), manual.join(file), " ;; esac");
        }
    }
}
