//! A directory of saved files.

use std::path::{Path, PathBuf};

use anyhow::bail;
use frontend::remarks::ImportedSetting;
use gridengine::conf;
use model::JobId;
use model::config::Kind;

use super::site::{Site, sequence_number};
use crate::config::directory::Layout;

/// What `util/upgrade_modules/save_sge_config.sh` writes.
const SCRIPT: Layout = Layout {
    files: &[
        (Kind::Global, "configurations/global"),
        (Kind::Scheduler, "schedconf"),
        (Kind::Complex, "centry"),
        (Kind::ShareTree, "sharetree"),
        (Kind::AdminHost, "admin_hosts"),
        (Kind::SubmitHost, "submit_hosts"),
        (Kind::Manager, "managers"),
        (Kind::Operator, "operators"),
    ],
    folders: &[
        (Kind::QuotaSets, "resource_quotas"),
        (Kind::Queue, "cqueues"),
        (Kind::ExecHost, "execution"),
        (Kind::HostGroup, "hostgroups"),
        (Kind::HostConfig, "configurations"),
        (Kind::Pe, "pe"),
        (Kind::Checkpoint, "ckpt"),
        (Kind::Calendar, "calendars"),
        (Kind::Userset, "usersets"),
        (Kind::Project, "projects"),
        (Kind::User, "users"),
    ],
};

/// A configuration that was saved to a directory.
pub struct Saved {
    directory: PathBuf,
    layout: Layout,
}

impl Saved {
    pub fn find(directory: &Path) -> anyhow::Result<Self> {
        let layout = match ["centry", "complexes"].map(|name| directory.join(name).exists()) {
            [true, _] => SCRIPT,
            [_, true] => Layout::EXPORT,
            _ => bail!(
                "{} has neither the file \"centry\" of save_sge_config.sh nor the \"complexes\" of \"gridmill config export\"",
                directory.display()
            ),
        };
        Ok(Self { directory: directory.into(), layout })
    }
}

impl Site for Saved {
    fn common(&self) -> PathBuf {
        self.directory.join("cell")
    }

    fn numbering(&self) -> anyhow::Result<(JobId, Vec<ImportedSetting>)> {
        sequence_number(&self.directory).map(|(last, setting)| (last, vec![setting]))
    }

    fn objects(&self) -> anyhow::Result<Vec<(Kind, conf::Source)>> {
        self.layout.open(&self.directory)
    }

    fn instances(&self, _: &str) -> anyhow::Result<Option<Vec<String>>> {
        Ok(None)
    }
}
