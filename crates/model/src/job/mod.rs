//! A job: what was asked for ([`JobSpec`]), what it runs ([`Payload`]), and where it stands ([`Job`], [`Run`]).

mod demand;
mod dialect;
mod event;
mod measure;
mod payload;
mod run;
mod spec;
mod stand_in;
mod start_failures;
mod state;

pub use demand::*;
pub use dialect::*;
pub use event::*;
pub use measure::*;
pub use payload::*;
pub use run::*;
pub use spec::*;
pub use start_failures::*;
pub use state::*;
