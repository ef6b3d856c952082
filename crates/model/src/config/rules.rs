//! What some values must be besides their type.

use super::{Notation, Problem, Typed, is_none};
use crate::job::StandardResource;
use crate::{Name, NameValue, Span};

const LONGEST_NAME: usize = 255;

fn require(holds: bool, problem: impl FnOnce() -> Problem) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(problem()) }
}

/// Whatever the system calls a user, as long as it can be listed and can name a file.
pub fn user_name(name: &str) -> Result<(), Problem> {
    require(Name::read(name)? == name, || format!("{name:?} has blanks around it"))?;
    require(name.len() <= LONGEST_NAME, || format!("a name is longer than the limit of {LONGEST_NAME} bytes"))?;
    require(!name.contains(['/', ',']) && name != "." && name != "..", || format!("\"{name}\" cannot be a name"))
}

/// The name of an object: nothing in it may be taken for a pattern or a separator.
pub fn object_name(name: &str) -> Result<(), Problem> {
    if let Some(bad) = name.chars().find(|&c| c.is_whitespace() || "/:'\"\\[]{}|()@%,*?=!&$".contains(c)) {
        return Err(format!("the name \"{name}\" may not hold {bad:?}; use letters, digits, \"_\", \"-\" and \".\""));
    }
    user_name(name)?;
    require(!name.starts_with('.'), || format!("the name \"{name}\" may not begin with a dot"))?;
    let reserved = ["none", "all", "template"].iter().any(|word| word.eq_ignore_ascii_case(name));
    require(!reserved, || format!("\"{name}\" is a reserved word; choose another name"))
}

pub fn host_name(name: &str) -> Result<(), Problem> {
    user_name(name)?;
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    require((plain || super::is_address(name)) && !is_none(name), || {
        format!("\"{name}\" is not a host name; use small letters, digits, \"-\" and \"_\"")
    })
}

/// A host that the configuration can describe, as opposed to the editor's placeholder.
pub fn own_host_name(name: &str) -> Result<(), Problem> {
    require(name != "template", || "\"template\" is a reserved word; write the host's name".into())?;
    host_name(name)
}

pub fn group_name(name: &str) -> Result<(), Problem> {
    let bare = name.strip_prefix('@').ok_or_else(|| format!("a host group's name begins with @; write \"@{name}\""))?;
    if bare.eq_ignore_ascii_case("all") { Ok(()) } else { object_name(bare) }
}

pub fn host_or_group(name: &str) -> Result<(), Problem> {
    if name.starts_with('@') { group_name(name) } else { host_name(name) }
}

pub fn hosts_and_groups(list: &str) -> Result<(), Problem> {
    for word in super::list_words(list).filter(|word| !is_none(word)) {
        host_or_group(word)?;
    }
    Ok(())
}

pub fn absolute_path(path: &str) -> Result<(), Problem> {
    require(path.starts_with('/'), || format!("\"{path}\" is not an absolute path"))
}

pub fn nice_value(text: &str) -> Result<(), Problem> {
    require((-20..=20).contains(&i32::read(text)?), || format!("{text} is not from -20 to 20"))
}

pub fn not_negative(text: &str) -> Result<(), Problem> {
    require(f64::read(text)? >= 0.0, || format!("{text} is negative; write 0 or more"))
}

pub fn a_second_or_more(text: &str) -> Result<(), Problem> {
    require(Span::parse(text)? >= Span::from_seconds(1), || format!("\"{text}\" is too short; write 1 second or more"))
}

pub fn signal(text: &str) -> Result<(), Problem> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT IOT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
        STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let upper = text.to_ascii_uppercase();
    let named = NAMES.split(' ').any(|name| name == upper.strip_prefix("SIG").unwrap_or(&upper));
    let numbered = text.parse().is_ok_and(|number: u8| (1..=64).contains(&number));
    require(named || numbered || is_none(text), || format!("\"{text}\" is not a signal; write one such as SIGUSR1"))
}

pub fn signal_or_command(text: &str) -> Result<(), Problem> {
    require(text.contains(['/', '$']) || signal(text).is_ok(), || {
        format!("\"{text}\" is neither a signal nor the path of a command")
    })
}

pub fn usage_factors(list: &str) -> Result<(), Problem> {
    for factor in Vec::<NameValue>::read(list)? {
        not_negative(&factor.value)?;
    }
    Ok(())
}

pub fn measures(list: &str) -> Result<(), Problem> {
    for entry in Vec::<NameValue>::read(list)? {
        let Some(standard) = StandardResource::named(&entry.name) else {
            let names = StandardResource::ALL.map(StandardResource::name).join(", ");
            return Err(format!("\"{}\" names no size; write NAME=VALUE, with one of {names}", entry.name));
        };
        standard.parse(&entry.value).map_err(|bad| format!("{}: {bad}", entry.name))?;
    }
    Ok(())
}

pub fn policy_letters(text: &str) -> Result<(), Problem> {
    let once = |letter| "OFS".contains(letter) && text.matches(letter).count() == 1;
    require(is_none(text) || text.chars().all(once), || format!("\"{text}\" is not O, F and S, each at most once"))
}

/// The mailer has the master's rights, and `mail` takes some recipients for options, files, folders or commands.
pub fn mail_address(address: &str) -> Result<(), Problem> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "/|,".contains(c);
    let is_bad = address.is_empty() || address.starts_with(['-', '.', '+', '~']) || address.contains(is_odd);
    require(!is_bad, || format!("{address:?} is no mail address"))
}

pub fn mail_addresses(list: &str) -> Result<(), Problem> {
    for address in super::list_words(list) {
        mail_address(address)?;
    }
    Ok(())
}
