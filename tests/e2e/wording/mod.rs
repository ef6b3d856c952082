//! Reasons, findings and advice in each dialect's words. These need no daemon.

mod advice;
mod findings;
mod reasons;
mod scripts;

fn register() {
    frontend::dialect::register(crate::dialects::ALL);
}
