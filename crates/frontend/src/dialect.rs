//! A dialect is another scheduler's commands, files and words, translated to and from the model.
//!
//! Each is a crate that implements [`Dialect`]. A program calls [`register`] once, before it runs any command, so that
//! one dialect's command can speak of another's job.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cell::Cell;
use model::api::JobRef;
use model::job::{DialectName, Lifecycle, ResourceSpec};
use shepherd::JobEnvironment;

use crate::accounting::AccountingFormat;
use crate::command::Command;
use crate::remarks::FileReport;
use crate::wording::Wording;

/// All that the rest of Gridmill knows of a dialect.
pub trait Dialect: Wording + Sync {
    /// What is stored with each of its jobs.
    fn name(&self) -> DialectName;

    /// Its name in lower case, as in `gridmill env --KEYWORD` and in the directory of its man pages.
    fn keyword(&self) -> &'static str;

    /// The products whose commands it has, as a man page calls them.
    fn title(&self) -> &'static str;

    /// Its page of the manual, in `docs`.
    fn manual_page(&self) -> &'static str;

    fn commands(&self) -> &'static [Command];

    /// Where in a cell's `bin` the links to its commands are. Dialects share the names of commands, so each has its own.
    fn directory(&self) -> &'static str;

    /// The variables by which its tools find a cell.
    fn variables(&self, cell: &Cell) -> Vec<(&'static str, OsString)>;

    /// Tools take any variable that starts like this for a sign of it, so a shell of another dialect unsets them.
    fn variable_prefix(&self) -> Option<&'static str> {
        None
    }

    /// What a directive in a job's script starts with.
    fn directive_prefix(&self) -> &'static str;

    /// How `gridmill check` reads a file. Nothing if the file is not this dialect's.
    fn check_file(&self, path: &Path, bytes: &[u8]) -> Option<FileReport>;

    /// Whether an entry of `-l` names one of its own resources. `gridmill retry` reads the others as the first dialect does.
    fn is_own_resource(&self, _entry: &str) -> bool {
        false
    }

    /// Applies a list of such entries to a request. Returns warnings.
    fn change_resources(&self, _request: &mut ResourceSpec, list: &str) -> anyhow::Result<Vec<String>> {
        anyhow::bail!("{} has no resources \"{list}\" of its own", self.title())
    }

    /// What a word means if it is a job's id as this dialect prints it, in the cell of that master. Gridmill's own
    /// commands ask this of each word that the first dialect takes for a name.
    fn read_job_id(&self, _word: &str, _master: &str) -> Option<JobRef> {
        None
    }

    /// How its jobs are treated.
    fn lifecycle(&self) -> Lifecycle;

    /// What its jobs find on their hosts.
    fn job_environment(&self) -> &'static dyn JobEnvironment;

    /// The accounting files that its tools read.
    fn accounting(&self) -> AccountingFormat;

    /// The path of [`Self::directory`].
    fn links(&self, cell: &Cell) -> PathBuf {
        cell.root().join("bin").join(self.directory())
    }
}

static REGISTERED: OnceLock<&'static [&'static dyn Dialect]> = OnceLock::new();

/// Makes the program's dialects known, the default one first. Only the first call counts.
pub fn register(dialects: &'static [&'static dyn Dialect]) {
    REGISTERED.get_or_init(|| dialects);
}

/// The program's dialects.
pub fn all() -> &'static [&'static dyn Dialect] {
    REGISTERED.get().expect("a program calls frontend::dialect::register before it runs a command")
}

/// The default dialect. The configuration is in its terms, and the pages and REST speak it.
pub fn first() -> &'static dyn Dialect {
    all()[0]
}

/// The dialect of a job. The first stands in for one that this program lacks.
pub fn named(name: DialectName) -> &'static dyn Dialect {
    all().iter().copied().find(|dialect| dialect.name() == name).unwrap_or_else(first)
}

/// The command that puts a dialect's commands on `PATH`.
pub fn env_command(dialect: &dyn Dialect) -> String {
    if dialect.name() == first().name() {
        "gridmill env".into()
    } else {
        format!("gridmill env --{}", dialect.keyword())
    }
}
