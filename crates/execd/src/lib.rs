//! The daemon on each execution host.
