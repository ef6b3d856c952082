//! What the commands of every dialect, the web server and DRMAA share: reading input, and putting answers into words.

pub mod accounting;
pub mod builder;
pub mod clock;
pub mod command;
pub mod dialect;
pub mod doctor;
pub mod flag;
pub mod follow;
pub mod getopt;
pub mod idle;
pub mod job_history;
pub mod json;
pub mod output;
pub mod reasons;
pub mod remarks;
pub mod scratch;
pub mod script;
pub mod secret;
pub mod text;
pub mod text_file;
pub mod timeline;
pub mod usage;
pub mod wording;

pub use builder::JobBuilder;
pub use dialect::Dialect;
pub use wording::Wording;
