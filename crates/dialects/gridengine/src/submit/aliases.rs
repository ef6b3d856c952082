//! sge_aliases(5): other names for the working directory, for hosts that mount it elsewhere.

use std::path::Path;

use anyhow::{Result, bail};
use bstr::ByteSlice;
use cell::{Cell, host_name};
use model::Bytes;
use model::config::short_host_name;

use crate::defaults;

/// Rewrites `directory` by the cluster's aliases, then the user's.
pub fn apply(cell: &Cell, directory: &mut Bytes, warnings: &mut Vec<String>) -> Result<()> {
    for path in defaults::paths(cell, "sge_aliases", None) {
        let text = defaults::read(&path)?;
        if !text.is_empty() {
            warnings.extend(rewrite(&path, &text, &host_name()?, directory)?);
        }
    }
    Ok(())
}

/// Returns a warning for each alias that would apply on only one execution host.
fn rewrite(file: &Path, text: &[u8], this_host: &str, directory: &mut Bytes) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.starts_with(b"#")) {
        let place = || format!("{}, line {number}", file.display());
        let fields: Vec<_> = line.fields_with(char::is_whitespace).collect();
        let (source, submit_host, execution_host, replacement) = match fields[..] {
            [] => continue,
            [source, submit, execution, replacement] => (source, submit.to_str_lossy(), execution, replacement),
            _ => bail!("{}: an alias is a path, a submit host, an execution host and a replacement", place()),
        };
        let from_here = submit_host == "*" || short_host_name(&submit_host) == this_host;
        if !from_here {
            continue;
        }
        match directory.strip_prefix(source) {
            Some(rest) if execution_host == b"*" => *directory = [replacement, rest].concat().into(),
            Some(_) => warnings.push(format!("{}: an alias for one execution host has no effect", place())),
            None => {}
        }
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    #[test]
    fn aliases_apply_in_turn_and_only_from_their_submit_host() {
        let text =
            b"# path from on becomes\n/tmp_mnt/ * * /\n\n/home other * /x\n/home head.site * /nfs\n/nfs * n1 /y\n";
        let mut directory = "/tmp_mnt/home/ann".into();
        let warnings = super::rewrite("aliases".as_ref(), text, "head", &mut directory).unwrap();
        assert_eq!(directory, "/nfs/ann");
        assert_eq!(warnings, ["aliases, line 6: an alias for one execution host has no effect"]);
    }
}
