//! The two stores, and what is done with them. The tests that need PostgreSQL run with `-- --ignored`.

mod copying;
mod damage;
mod failover;
mod fields;
mod golden;
mod names;
mod scratch;
mod suite;
mod tls;
