//! The entries of `qmaster_params`, `execd_params` and `reporting_params` that take effect, but for Gridmill's own
//! [settings](super::Settings).
//!
//! Each is declared once, with the function that reads its value. The same function checks a new configuration, so a
//! value that is accepted is also understood.

use super::{Notation, Problem, Setting, Typed, rules};
use crate::{Name, NameValue, Span, ValueType};

/// One entry of a list of parameters. Its name may be written in either case.
pub struct Parameter<T> {
    pub name: &'static str,
    read: fn(&str) -> Result<T, Problem>,
}

impl<T> Parameter<T> {
    /// Its value, if the list has it.
    pub fn get(&self, list: &[NameValue]) -> Option<T> {
        let entry = list.iter().find(|entry| self.is(entry))?;
        (self.read)(&entry.value).ok()
    }

    pub fn is(&self, entry: &NameValue) -> bool {
        entry.name.eq_ignore_ascii_case(self.name)
    }
}

impl Parameter<bool> {
    pub fn is_on(&self, list: &[NameValue]) -> bool {
        self.get(list) == Some(true)
    }
}

/// An attribute whose value is a list of parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Master,
    Execd,
    Reporting,
    Scheduler,
}

/// A parameter of any type.
struct Declared {
    name: &'static str,
    check: fn(&str) -> Result<(), Problem>,
}

impl List {
    fn find(self, entry: &NameValue) -> Option<&'static Declared> {
        let declared = match self {
            Self::Master => MASTER,
            Self::Execd => EXECD,
            Self::Reporting => REPORTING,
            Self::Scheduler => &[],
        };
        declared.iter().find(|parameter| entry.name.eq_ignore_ascii_case(parameter.name))
    }

    /// The list in which an entry takes effect, if there is one.
    pub(super) fn home_of(entry: &NameValue) -> Option<Self> {
        [Self::Master, Self::Execd, Self::Reporting, Self::Scheduler].into_iter().find(|list| list.honours(entry))
    }

    /// Where a person finds it.
    pub(super) fn place(self) -> &'static str {
        match self {
            Self::Master => "qmaster_params of the global configuration",
            Self::Execd => "execd_params of the global or a host's configuration",
            Self::Reporting => "reporting_params of the global configuration",
            Self::Scheduler => "params of the scheduler configuration",
        }
    }

    /// Whether an entry takes effect, as a parameter or as a [`Setting`].
    pub fn honours(self, entry: &NameValue) -> bool {
        self.find(entry).is_some() || Setting::of_entry(self, entry).is_some()
    }

    /// Each entry that takes effect has a value that can be used, and only one.
    pub(super) fn check(self, text: &str) -> Result<(), Problem> {
        let mut seen: Vec<NameValue> = Vec::new();
        for entry in Vec::<NameValue>::read(text)? {
            let checked = match (self.find(&entry), Setting::of_entry(self, &entry)) {
                (Some(parameter), _) => (parameter.check)(&entry.value),
                (_, Some(setting)) => setting.check(&entry.value),
                _ => continue,
            };
            checked.map_err(|problem| format!("{}: {problem}", entry.name))?;
            if seen.iter().any(|other| other.name.eq_ignore_ascii_case(&entry.name) && other.value != entry.value) {
                return Err(format!("\"{}\" is given two values; keep one", entry.name));
            }
            seen.push(entry);
        }
        Ok(())
    }
}

/// Declares the parameters of one list. Each line is `CONSTANT: Type = "name", reader;`.
macro_rules! parameters {
    ($(#[$list_doc:meta])* $list:ident { $($(#[$doc:meta])* $constant:ident: $type:ty = $name:literal, $read:expr;)* }) => {
        $($(#[$doc])* pub const $constant: Parameter<$type> = Parameter { name: $name, read: $read };)*

        $(#[$list_doc])*
        const $list: &[Declared] = &[$(Declared {
            name: $name,
            check: |text| {
                ($constant.read)(text)?;
                Ok(())
            },
        },)*];
    };
}

parameters! {
    /// The entries of `qmaster_params`.
    MASTER {
        FORBID_RESCHEDULE: bool = "FORBID_RESCHEDULE", switch;
        FORBID_APPERROR: bool = "FORBID_APPERROR", switch;
        ENABLE_FORCED_QDEL: bool = "ENABLE_FORCED_QDEL", switch;
        JSV_TIMEOUT: Span = "jsv_timeout", a_second_or_more;
    }
}

parameters! {
    /// The entries of `execd_params`.
    EXECD {
        SCRIPT_TIMEOUT: Span = "SCRIPT_TIMEOUT", Span::parse;
        /// For this and the next, a signal's name or number, or `none`.
        NOTIFY_KILL: Name = "NOTIFY_KILL", signal;
        NOTIFY_SUSPEND: Name = "NOTIFY_SUSP", signal;
        S_DESCRIPTORS: u64 = "S_DESCRIPTORS", descriptor_limit;
        H_DESCRIPTORS: u64 = "H_DESCRIPTORS", descriptor_limit;
        S_MAXPROC: u64 = "S_MAXPROC", child_limit;
        H_MAXPROC: u64 = "H_MAXPROC", child_limit;
        S_MEMORYLOCKED: u64 = "S_MEMORYLOCKED", process_limit;
        H_MEMORYLOCKED: u64 = "H_MEMORYLOCKED", process_limit;
        S_LOCKS: u64 = "S_LOCKS", process_limit;
        H_LOCKS: u64 = "H_LOCKS", process_limit;
    }
}

parameters! {
    /// The entries of `reporting_params`.
    REPORTING {
        ACCOUNTING: bool = "accounting", switch;
    }
}

/// The entries of `execd_params` that take effect, in the one spelling that every release's shepherds read.
pub fn for_execd(list: &[NameValue]) -> Vec<NameValue> {
    let mut entries = Vec::new();
    for entry in list {
        if let Some(parameter) = List::Execd.find(entry) {
            entries.push(NameValue::new(parameter.name, infinity_for_unlimited(&entry.value)));
        }
    }
    entries
}

/// A name alone turns it on.
fn switch(text: &str) -> Result<bool, Problem> {
    if text.is_empty() { Ok(true) } else { bool::read(text) }
}

fn a_second_or_more(text: &str) -> Result<Span, Problem> {
    rules::a_second_or_more(text)?;
    Span::parse(text)
}

fn signal(text: &str) -> Result<Name, Problem> {
    rules::signal(text)?;
    Ok(text.into())
}

fn infinity_for_unlimited(text: &str) -> &str {
    if text.eq_ignore_ascii_case("unlimited") { "infinity" } else { text }
}

fn process_limit(text: &str) -> Result<u64, Problem> {
    match ValueType::Memory.parse_amount(infinity_for_unlimited(text)) {
        Ok(amount) => Ok(amount.to_u64()),
        Err(error) => Err(error.to_string()),
    }
}

/// Programs count on `_POSIX_OPEN_MAX`.
fn descriptor_limit(text: &str) -> Result<u64, Problem> {
    process_limit_of_at_least(20, text)
}

/// Programs count on `_POSIX_CHILD_MAX`.
fn child_limit(text: &str) -> Result<u64, Problem> {
    process_limit_of_at_least(25, text)
}

fn process_limit_of_at_least(least: u64, text: &str) -> Result<u64, Problem> {
    let limit = process_limit(text)?;
    if limit < least {
        return Err(format!("\"{text}\" is too few for a job to start; give {least} or more"));
    }
    Ok(limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{GlobalConfig, Record};

    fn configured(attribute: &str, text: &str) -> Result<GlobalConfig, Problem> {
        let mut global = GlobalConfig::default();
        let record: &mut dyn Record = &mut global;
        record.set(record.attribute(attribute)?, text)?;
        Ok(global)
    }

    #[test]
    fn every_accepted_spelling_takes_effect() {
        for text in ["accounting=false", "ACCOUNTING=FALSE", "Accounting=0", "reporting=false accounting=0"] {
            let global = configured("reporting_params", text).unwrap();
            assert_eq!(ACCOUNTING.get(&global.reporting_params), Some(false), "{text}");
        }
        for text in ["FORBID_APPERROR", "forbid_apperror=1", "Forbid_Apperror=True", "OTHER=1;FORBID_APPERROR=1"] {
            let global = configured("qmaster_params", text).unwrap();
            assert!(FORBID_APPERROR.is_on(&global.qmaster_params), "{text}");
        }
        let global = configured("qmaster_params", "JSV_TIMEOUT=0:1:0").unwrap();
        assert_eq!(JSV_TIMEOUT.get(&global.qmaster_params), Some(Span::from_seconds(60)));
    }

    #[test]
    fn a_value_that_cannot_be_used_is_refused_by_name() {
        for (text, cause) in [
            ("jsv_timeout=soon", "jsv_timeout"),
            ("WEB_NAME", "WEB_NAME"),
            ("KEEP_HISTORY_DAYS=1,keep_history_days=90", "two values"),
        ] {
            let problem = configured("qmaster_params", text).unwrap_err();
            assert!(problem.contains(cause), "{text}: {problem}");
        }
    }
}
