//! `gridmill env`: what a shell needs to find a cell.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use client::text::joined;
use model::job::Dialect;
use wire::Cell;

/// `libdrmaa.so`, if it is installed beside the binary or in `../lib`.
pub fn drmaa_library() -> io::Result<Option<PathBuf>> {
    let binary = std::env::current_exe()?;
    let places =
        [binary.with_file_name("libdrmaa.so"), binary.ancestors().nth(2).unwrap_or(&binary).join("lib/libdrmaa.so")];
    Ok(places.into_iter().find(|path| path.exists()))
}

/// Where, under `share`, a dialect has its man pages and completions. Other packages own the usual places of `qsub`'s.
pub fn manual_directory(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::GridEngine => "gridmill/gridengine",
        Dialect::Torque => "gridmill/torque",
    }
}

/// A package has the binary in `PREFIX/lib/gridmill`.
fn installed_manual(dialect: Dialect) -> io::Result<Option<PathBuf>> {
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

/// For a POSIX shell.
pub fn exports(cell: &Cell, dialect: Dialect) -> io::Result<Vec<u8>> {
    let mut script = Script::default();
    script.line("export PATH=", cell.commands_of(dialect), "\"${PATH:+:$PATH}\"");
    let mut variables = variables(cell)?;
    if dialect == Dialect::Torque {
        // Tools take any of these for a sign of Grid Engine.
        let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_plain);
        let names = inherited.chain(variables.iter().map(|(name, _)| name.to_string()));
        let names: BTreeSet<String> = names.filter(|name| name.starts_with("SGE_")).collect();
        variables.retain(|(name, _)| !names.contains(*name));
        variables.push(("PBS_HOME", cell.root().into()));
        script.0.extend(format!("unset {}\n", joined(&names, " ")).bytes());
    }
    for (name, value) in variables {
        script.line(&format!("export {name}="), value, "");
    }
    if let Some(manual) = installed_manual(dialect)? {
        // An empty element stands for the system's own pages.
        script.line("export MANPATH=", manual.join("man"), "\":${MANPATH-}\"");
        for (file, sign) in [("completions.bash", "BASH_VERSION"), ("completions.zsh", "ZSH_VERSION")] {
            script.line(&format!("case ${{{sign}:+yes}}$- in yes*i*) . "), manual.join(file), " ;; esac");
        }
    }
    Ok(script.0)
}

/// It is bytes, since a path may be.
#[derive(Default)]
struct Script(Vec<u8>);

impl Script {
    /// Only `word` is quoted.
    fn line(&mut self, before: &str, word: impl AsRef<OsStr>, after: &str) {
        let pieces: Vec<_> = word.as_ref().as_bytes().split(|&byte| byte == b'\'').collect();
        self.0.extend([before.as_bytes(), b"'", &pieces.join(&b"'\\''"[..]), b"'", after.as_bytes(), b"\n"].concat());
    }
}
