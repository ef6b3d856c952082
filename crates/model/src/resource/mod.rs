//! What a job asks for, as the scheduler sees it: typed amounts, each with a scope, and a layout.
//!
//! A [`ResourceSpec`](crate::job::ResourceSpec) holds what the user typed. It is stored and shown back.
//! [`Config::resolve`](crate::config::Config::resolve) turns it into a [`ResourceRequest`], which is what decisions read.

mod layout;
mod limits;
mod normalise;
mod request;
mod resolve;
mod scope;

pub use layout::{CountRange, Distribution, Layout, LayoutPart};
pub use limits::HostShare;
pub use request::{Requirement, ResourceRequest};
pub use scope::Scope;
