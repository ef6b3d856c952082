//! Progress bars. They draw on standard error, only if that is a terminal, and leave nothing there.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// `template` is indicatif's.
pub fn bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
