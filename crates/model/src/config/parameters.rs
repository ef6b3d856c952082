//! The entries of `qmaster_params`, `execd_params`, `reporting_params` and the scheduler's `params` that take effect.
//!
//! Each is declared once, with the function that reads its value. The same function checks a new configuration, so a
//! value that is accepted is also understood.

use std::net::SocketAddr;

use super::{Notation, Policy, Problem, Typed, is_none, rules};
use crate::binding::Unit;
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

/// A parameter of any type.
#[derive(Clone, Copy, Debug)]
pub struct Declared {
    pub name: &'static str,
    check: fn(&str) -> Result<(), Problem>,
}

/// The declaration that an entry of a list stands for.
pub fn find(declared: &'static [Declared], entry: &NameValue) -> Option<&'static Declared> {
    declared.iter().find(|parameter| entry.name.eq_ignore_ascii_case(parameter.name))
}

/// Each declared parameter has a value that can be used, and only one.
pub(super) fn check(declared: &'static [Declared], list: &str) -> Result<(), Problem> {
    let mut seen: Vec<(&str, Name)> = Vec::new();
    for entry in Vec::<NameValue>::read(list)? {
        let Some(parameter) = find(declared, &entry) else { continue };
        (parameter.check)(&entry.value).map_err(|problem| format!("{}: {problem}", entry.name))?;
        if seen.iter().any(|(name, value)| *name == parameter.name && *value != entry.value) {
            return Err(format!("\"{}\" is given two values; keep one", entry.name));
        }
        seen.push((parameter.name, entry.value));
    }
    Ok(())
}

/// Declares the parameters of one list. Each line is `CONSTANT: Type = "name", reader;`.
macro_rules! parameters {
    ($(#[$list_doc:meta])* $list:ident { $($(#[$doc:meta])* $constant:ident: $type:ty = $name:literal, $read:expr;)* }) => {
        $($(#[$doc])* pub const $constant: Parameter<$type> = Parameter { name: $name, read: $read };)*

        $(#[$list_doc])*
        pub const $list: &[Declared] = &[$(Declared { name: $name, check: |text| ($constant.read)(text).map(drop) },)*];
    };
}

parameters! {
    /// The entries of `qmaster_params`.
    MASTER {
        FORBID_RESCHEDULE: bool = "FORBID_RESCHEDULE", switch;
        FORBID_APPERROR: bool = "FORBID_APPERROR", switch;
        ENABLE_FORCED_QDEL: bool = "ENABLE_FORCED_QDEL", switch;
        JSV_TIMEOUT: Span = "jsv_timeout", a_second_or_more;
        MAX_USER_CONNECTIONS: u32 = "MAX_USER_CONNECTIONS", ten_or_more;
        MAX_USER_REQUEST_RATE: u32 = "MAX_USER_REQUEST_RATE", ten_or_more;
        KEEP_HISTORY_DAYS: Span = "KEEP_HISTORY_DAYS", days;
        /// Nothing for `INFINITY`.
        KEEP_VARIABLES_DAYS: Option<Span> = "KEEP_VARIABLES_DAYS", days_or_infinity;
        /// Nothing for `off`.
        WEB_ADDRESS: Option<SocketAddr> = "WEB_ADDRESS", address_or_off;
        WEB_NAME: Name = "WEB_NAME", Name::read;
        WEB_CERTIFICATE: Name = "WEB_CERTIFICATE", Name::read;
        WEB_KEY: Name = "WEB_KEY", Name::read;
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

parameters! {
    /// The entries of the scheduler's `params`.
    SCHEDULER {
        POLICY: Policy = "POLICY", policy;
        MAX_WAIT: Span = "MAX_WAIT", Span::parse;
        /// Nothing for `none`.
        BIND: Option<Unit> = "BIND", binding_unit;
    }
}

/// The entries of `execd_params` that take effect, in the one spelling that every release's shepherds read.
pub fn for_execd(list: &[NameValue]) -> Vec<NameValue> {
    let mut entries = Vec::new();
    for entry in list {
        if let Some(parameter) = find(EXECD, entry) {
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

fn ten_or_more(text: &str) -> Result<u32, Problem> {
    match text.parse() {
        Ok(limit @ 10..) => Ok(limit),
        _ => Err(format!("\"{text}\" is not 10 or more")),
    }
}

fn days(text: &str) -> Result<Span, Problem> {
    match text.parse::<f64>() {
        Ok(days) if days > 0.0 => Ok(Span((days * 86_400_000.0) as i64)),
        _ => Err(format!("\"{text}\" is not a number of days above 0; leave it out to keep everything")),
    }
}

fn days_or_infinity(text: &str) -> Result<Option<Span>, Problem> {
    if text.eq_ignore_ascii_case("infinity") {
        return Ok(None);
    }
    days(text).map(Some).map_err(|_| format!("\"{text}\" is neither a number of days above 0 nor INFINITY"))
}

fn address_or_off(text: &str) -> Result<Option<SocketAddr>, Problem> {
    if text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    match text.parse() {
        Ok(address) => Ok(Some(address)),
        Err(_) => Err(format!("\"{text}\" is neither off nor an address with a port, such as 127.0.0.1:8080")),
    }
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

fn policy(text: &str) -> Result<Policy, Problem> {
    Policy::named(text).ok_or_else(|| format!("\"{text}\" is not easy or short_first"))
}

fn binding_unit(text: &str) -> Result<Option<Unit>, Problem> {
    if text.eq_ignore_ascii_case("core") {
        Ok(Some(Unit::Core))
    } else if text.eq_ignore_ascii_case("thread") {
        Ok(Some(Unit::Thread))
    } else if is_none(text) {
        Ok(None)
    } else {
        Err(format!("\"{text}\" is not core, thread or none"))
    }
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
        let global = configured("qmaster_params", "JSV_TIMEOUT=0:1:0,web_address=OFF").unwrap();
        assert_eq!(JSV_TIMEOUT.get(&global.qmaster_params), Some(Span::from_seconds(60)));
        assert_eq!(WEB_ADDRESS.get(&global.qmaster_params), Some(None));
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
