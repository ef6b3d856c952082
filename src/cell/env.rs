//! `gridmill env`: what a shell needs to find a cell.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use frontend::text::joined;
use model::job::DialectName;
use wire::Cell;

/// `libdrmaa.so`, if it is installed beside the binary or in `../lib`.
pub fn drmaa_library() -> io::Result<Option<PathBuf>> {
    let binary = std::env::current_exe()?;
    let places =
        [binary.with_file_name("libdrmaa.so"), binary.ancestors().nth(2).unwrap_or(&binary).join("lib/libdrmaa.so")];
    Ok(places.into_iter().find(|path| path.exists()))
}

/// Where, under `share`, a dialect has its man pages and completions. Other packages own the usual places of `qsub`'s.
pub fn manual_directory(dialect: DialectName) -> &'static str {
    match dialect {
        DialectName::FIRST => "gridmill/gridengine",
        _ => "gridmill/torque",
    }
}

/// A package has the binary in `PREFIX/lib/gridmill`.
fn installed_manual(dialect: DialectName) -> io::Result<Option<PathBuf>> {
    let binary = std::env::current_exe()?;
    let manual = binary.ancestors().nth(3).map(|prefix| prefix.join("share").join(manual_directory(dialect)));
    Ok(manual.filter(|manual| manual.is_dir()))
}

/// The variables that name a cell, besides `PATH`.
pub fn variables(cell: &Cell) -> io::Result<Vec<(&'static str, OsString)>> {
    let library = drmaa_library()?.map(|path| ("DRMAA_LIBRARY_PATH", path.into()));
    let own = [
        (wire::cell::ROOT_VARIABLE, cell.root().into()),
        ("SGE_ROOT", cell.root().into()),
        ("SGE_CELL", wire::cell::SGE_CELL.into()),
    ];
    Ok(own.into_iter().chain(library).collect())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Posix,
    Csh,
}

pub fn exports(cell: &Cell, dialect: DialectName, shell: Shell) -> io::Result<Vec<u8>> {
    let mut script = Script { shell, text: Vec::new() };
    match shell {
        Shell::Posix => script.export("PATH", cell.commands_of(dialect), "\"${PATH:+:$PATH}\""),
        Shell::Csh => script.line("set path = ( ", cell.commands_of(dialect), " $path:q )"),
    }
    let mut variables = variables(cell)?;
    if dialect == DialectName::TORQUE {
        // Tools take any of these for a sign of Grid Engine.
        let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_plain);
        let names = inherited.chain(variables.iter().map(|(name, _)| name.to_string()));
        let names: BTreeSet<String> = names.filter(|name| name.starts_with("SGE_")).collect();
        variables.retain(|(name, _)| !names.contains(*name));
        variables.push(("PBS_HOME", cell.root().into()));
        match shell {
            Shell::Posix => script.command(format!("unset {}", joined(&names, " "))),
            Shell::Csh => names.iter().for_each(|name| script.command(format!("unsetenv {name}"))),
        }
    }
    for (name, value) in variables {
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
