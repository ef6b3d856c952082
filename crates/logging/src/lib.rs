//! A daemon's log: one line for each event on standard error, behind a filter that can change while it runs.

use std::io::{self, Write};
use std::sync::OnceLock;

use model::config::LogLevel;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

/// The target of the lines about single jobs, which are many. Other lines have their module as their target.
pub const JOBS: &str = "jobs";
/// A filter that overrides `loglevel`.
pub const FILTER_VARIABLE: &str = "GRIDMILL_LOG";

/// Unset if the environment has fixed the filter.
static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// Starts at the default level. The error says what is wrong with [`FILTER_VARIABLE`].
pub fn start() -> io::Result<()> {
    let given = std::env::var_os(FILTER_VARIABLE).unwrap_or_default();
    let given = given.to_string_lossy();
    let is_fixed = !given.trim().is_empty();
    let targets = if is_fixed {
        parse_filter(&given).map_err(|problem| io::Error::other(format!("{FILTER_VARIABLE}: {problem}")))?
    } else {
        filter_of(LogLevel::default())
    };
    let (filter, handle) = reload::Layer::new(targets);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Lines).with_target(false).log_internal_errors(false);
    Registry::default().with(filter).with(lines).try_init().map_err(io::Error::other)?;
    if !is_fixed {
        let _ = FILTER.set(handle);
    }
    Ok(())
}

/// Takes effect at once, unless [`FILTER_VARIABLE`] is set. It costs little if the level is the same.
pub fn set_level(level: LogLevel) {
    let Some(handle) = FILTER.get() else { return };
    let wanted = filter_of(level);
    if handle.with_current(|current| *current != wanted).unwrap_or(false) {
        let _ = handle.reload(wanted);
    }
}

fn filter_of(level: LogLevel) -> Targets {
    match level {
        LogLevel::Error => Targets::new().with_default(LevelFilter::ERROR),
        LogLevel::Warning => Targets::new().with_default(LevelFilter::INFO).with_target(JOBS, LevelFilter::WARN),
        LogLevel::Info => Targets::new().with_default(LevelFilter::INFO),
        LogLevel::Debug => Targets::new().with_default(LevelFilter::DEBUG),
    }
}

/// A value of `loglevel`, or a list of `LEVEL` and `TARGET=LEVEL`.
///
/// [`Targets`] can parse such a list too, but it takes a misspelt level for a target, and then logs nothing.
fn parse_filter(text: &str) -> Result<Targets, String> {
    if let Some(level) = LogLevel::named(text.trim()) {
        return Ok(filter_of(level));
    }
    let level = |word: &str| match word.trim().parse::<LevelFilter>() {
        Ok(level) if !word.trim().is_empty() => Ok(level),
        _ => Err(format!("\"{word}\" is not off, error, warn, info or debug")),
    };
    let mut targets = Targets::new().with_default(LevelFilter::INFO);
    for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
        targets = match entry.split_once('=') {
            Some((target, word)) => targets.with_target(target.trim(), level(word)?),
            None => targets.with_default(level(entry)?),
        };
    }
    Ok(targets)
}

/// Standard error, for events that come in one write each. Whatever an event quotes, it stays one line.
struct Lines;

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = model::text::one_line_of_bytes(event.strip_suffix(b"\n").unwrap_or(event)).into_owned();
        line.push(b'\n');
        io::stderr().write_all(&line)?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn the_default_level_has_changes_and_kills_but_not_every_job() {
        let filter = filter_of(LogLevel::default());
        assert!(filter.would_enable("gridmill_master", &Level::INFO) && filter.would_enable(JOBS, &Level::WARN));
        assert!(!filter.would_enable(JOBS, &Level::INFO));
    }

    #[test]
    fn a_filter_names_levels_and_targets_and_a_misspelt_one_is_refused() {
        let filter = parse_filter("warn, jobs=debug,").unwrap();
        assert!(filter.would_enable(JOBS, &Level::DEBUG) && !filter.would_enable("gridmill_wire", &Level::INFO));
        assert_eq!(parse_filter("LOG_INFO"), Ok(filter_of(LogLevel::Info)));
        for bad in ["warning", "jobs=", "jobs=loud"] {
            assert!(parse_filter(bad).unwrap_err().contains("is not off, error"), "{bad}");
        }
    }
}
