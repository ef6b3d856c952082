//! A job: what was asked for ([`JobSpec`]), what it runs ([`Payload`]), and where it stands ([`Job`], [`Run`]).

mod event;
mod measure;
mod payload;
mod spec;
mod state;

pub use event::*;
pub use measure::*;
pub use payload::*;
pub use spec::*;
pub use state::*;
