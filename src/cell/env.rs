//! `gridmill env`

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use model::job::Dialect;
use wire::Cell;

/// `libdrmaa.so`, if it is installed beside the binary or in `../lib`.
pub fn drmaa_library() -> io::Result<Option<PathBuf>> {
    let binary = std::env::current_exe()?;
    let places =
        [binary.with_file_name("libdrmaa.so"), binary.ancestors().nth(2).unwrap_or(&binary).join("lib/libdrmaa.so")];
    Ok(places.into_iter().find(|path| path.exists()))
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
    let quoted = |text: &[u8]| {
        [b"'", &text.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..])[..], b"'"].concat()
    };
    let mut script =
        [b"export PATH=", &quoted(cell.commands_of(dialect).as_os_str().as_bytes())[..], b"\"${PATH:+:$PATH}\"\n"]
            .concat();
    let mut variables = variables(cell)?;
    if dialect == Dialect::Torque {
        // Tools take any of these for a sign of Grid Engine.
        let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_plain);
        let names = inherited.chain(variables.iter().map(|(name, _)| name.to_string()));
        let names: std::collections::BTreeSet<String> = names.filter(|name| name.starts_with("SGE_")).collect();
        variables.retain(|(name, _)| !names.contains(*name));
        variables.push(("PBS_HOME", cell.root().into()));
        script.extend(format!("unset {}\n", Vec::from_iter(names).join(" ")).bytes());
    }
    for (name, value) in variables {
        script.extend([b"export ", name.as_bytes(), b"=", &quoted(value.as_bytes()), b"\n"].concat());
    }
    Ok(script)
}
