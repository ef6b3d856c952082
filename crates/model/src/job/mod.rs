//! A job: what was asked for ([`JobSpec`]), what it runs ([`Payload`]), and where it stands ([`Job`], [`Run`]).

mod dialect;
mod event;
mod lifecycle;
mod name;
mod patch;
mod payload;
mod resources;
mod run;
mod spec;
mod stand_in;
mod standard_resource;
mod start_failures;
mod state;

pub use dialect::*;
pub use event::*;
pub use lifecycle::*;
pub use name::*;
pub use patch::*;
pub use payload::*;
pub use resources::*;
pub use run::*;
pub use spec::*;
pub use standard_resource::*;
pub use start_failures::*;
pub use state::*;
