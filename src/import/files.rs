//! Reading accounting files line by line, with a progress bar.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use frontend::text_file::{LogLine, LogReader};

use crate::progress;

/// They are opened only when their turn comes, since there may be one for each day.
pub struct Files<'a> {
    paths: &'a [PathBuf],
    /// Nothing if one is a pipe.
    bytes: Option<u64>,
}

impl<'a> Files<'a> {
    /// Fails early if one is missing.
    pub fn find(paths: &'a [PathBuf]) -> anyhow::Result<Self> {
        let size = |path: &PathBuf| {
            let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            Ok(metadata.is_file().then_some(metadata.len()))
        };
        let sizes = paths.iter().map(size).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(Self { paths, bytes: sizes.into_iter().sum() })
    }

    /// Hands over each line with the path of its file.
    pub fn each_line(
        &self,
        label: &str,
        mut each: impl FnMut(&Path, LogLine) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let bar = match self.bytes {
            Some(bytes) => progress::bar(bytes, "{prefix} {wide_bar} {bytes} of {total_bytes}, {eta} left"),
            None => progress::bar(0, "{prefix} {bytes} in {elapsed}"),
        };
        bar.set_prefix(label.to_owned());
        for path in self.paths {
            let unreadable = || format!("cannot read {}", path.display());
            let mut file = BufReader::with_capacity(1 << 16, bar.wrap_read(File::open(path).with_context(unreadable)?));
            let is_gzip = file.fill_buf().with_context(unreadable)?.starts_with(&[0x1f, 0x8b]);
            ensure!(!is_gzip, "{0} is compressed; unpack it, or give <(zcat {0})", path.display());
            let mut lines = LogReader::new(file);
            while let Some(line) = lines.next_line().with_context(unreadable)? {
                each(path, line)?;
            }
        }
        Ok(())
    }
}
