//! The files in a cell's `common` directory.

use std::path::Path;

use anyhow::ensure;
use frontend::remarks::{Disposition, ImportedSetting};
use gridengine::conf;
use itertools::join;

use super::site::read_if_there;
use crate::import::source::Source;

const CARRIED: [&str; 5] = ["sge_request", "sge_ar_request", "sge_qstat", "sge_aliases", "qtask"];

const LEFT: [(&str, &str); 5] = [
    ("host_aliases", "a host is known by its own short name, which is never looked up"),
    ("shadow_masters", "a standby is \"gridmill master\" on a PostgreSQL store"),
    ("sge_qquota", "qquota reads no defaults"),
    ("sge_qrstat", "qrstat reads no defaults"),
    ("dbwriter.conf", "there is no reporting file for ARCo to read"),
];

pub fn carry(common: &Path, source: &mut Source) -> anyhow::Result<()> {
    for name in CARRIED {
        let path = common.join(name);
        let Some(contents) = read_if_there(&path)? else { continue };
        let mut doubts = Vec::new();
        if name == "sge_request" {
            // Every qsub reads it, and would fail.
            let report = gridengine::submit::check_file(&path, &contents);
            ensure!(report.errors.is_empty(), "{}", join(&report.errors, "\n"));
            doubts = report.warnings;
        }
        for line in conf::Source::new(&path, &contents).lines() {
            let doubt = doubts.iter().find(|doubt| doubt.line == Some(line.number));
            let disposition = match (name, doubt) {
                (_, Some(doubt)) => Disposition::Translated(format!("kept, but {}", doubt.message)),
                ("qtask", _) => Disposition::Translated("a job category of DRMAA; there is no qtcsh".into()),
                ("sge_aliases", _) if line.text.split_whitespace().nth(2).is_some_and(|host| host != "*") => {
                    Disposition::WithoutEffect("an alias holds for all execution hosts, or for none".into())
                }
                _ => Disposition::CarriedOver,
            };
            source.settings.push(ImportedSetting::new(name, &line.text, "", disposition));
        }
        source.files.push((name, contents));
    }
    for (name, why) in LEFT.into_iter().filter(|(name, _)| common.join(name).exists()) {
        source.settings.push(ImportedSetting::new("other files", name, "", Disposition::WithoutEffect(why.into())));
    }
    Ok(())
}
