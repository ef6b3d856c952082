//! The files of defaults that a cell and its users may keep, such as `sge_request` and `~/.sge_qstat`.

use std::fs::File;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cell::Cell;
use frontend::script::read_within_limit;
use frontend::text_file::TextFile;

/// The files called `name`, weakest first: the cell's, the user's, and that of `directory`.
pub fn paths(cell: &Cell, name: &str, directory: Option<&Path>) -> Vec<PathBuf> {
    let home = std::env::var_os("HOME").map(PathBuf::from);
    let directory = directory.filter(|&directory| Some(directory) != home.as_deref());
    let own = home.as_deref().into_iter().chain(directory).map(|place| place.join(format!(".{name}")));
    [cell.common(name)].into_iter().chain(own).collect()
}

/// Empty if there is no such file that the user may read. After `su`, `$HOME` is often still another user's, and a
/// service's may be `/dev/null`.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    match File::open(path).and_then(read_within_limit) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => Ok(Vec::new()),
        bytes => {
            let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
            Ok(TextFile::new(path, &bytes).bytes()?.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_that_is_no_directory_has_no_defaults() {
        assert_eq!(read(Path::new("/dev/null/.sge_qstat")).unwrap(), b"");
    }

    #[test]
    fn a_file_that_is_there_but_cannot_be_read_is_named() {
        assert_eq!(read(Path::new("/")).unwrap_err().to_string(), "cannot read /");
    }
}
