//! Execution hosts: how they come and go, and what they report.

mod enrolment;
mod joining;
mod names;
mod reports;
mod retire;
mod silence;
