//! `VERB OBJECT [names] [attribute OP value[,attribute OP value...]]`

use super::catalogue::Holder;

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Active,
    Create,
    Delete,
    List,
    Print,
    Quit,
    Set,
    Unset,
}

/// What kind of thing a command acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Object {
    Server,
    Queue,
    Node,
}

/// How a value is applied to an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Assign,
    Add,
    Remove,
    /// The attribute is only named, to be unset or shown.
    None,
}

/// One attribute of a command, with its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub attribute: String,
    pub operator: Operator,
    pub value: String,
}

/// One command of `qmgr`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub verb: Verb,
    pub object: Object,
    pub names: Vec<String>,
    pub changes: Vec<Change>,
}

/// Each command of a text, with the line on which it begins, from 1.
pub fn parse(text: &str) -> Vec<(usize, Result<Command, String>)> {
    let mut commands = Vec::new();
    let mut lines = text.lines().zip(1..);
    while let Some((first, number)) = lines.next() {
        let mut line = unquoted_parts(first, '#')[0].trim().to_owned();
        while line.ends_with('\\') {
            line.pop();
            line += lines.next().map_or("", |(next, _)| unquoted_parts(next, '#')[0].trim());
        }
        let own = unquoted_parts(&line, ';').into_iter().filter(|text| !text.trim().is_empty());
        commands.extend(own.map(|text| (number, command(text))));
    }
    commands
}

/// Splits at a character, except within quotes.
fn unquoted_parts(text: &str, separator: char) -> Vec<&str> {
    let mut quote = None;
    let parts = |c: char| {
        quote = if quote == Some(c) { None } else { quote.or(Some(c).filter(|c| "\"'".contains(*c))) };
        c == separator && quote.is_none()
    };
    text.split(parts).collect()
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn abbreviated<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| !word.is_empty() && name.starts_with(&word.to_ascii_lowercase()));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    found.map(|(_, choice)| *choice).ok_or_else(|| format!("\"{word}\" is not one of {}", names()))
}

fn command(text: &str) -> Result<Command, String> {
    use Verb::*;
    let verbs = [
        ("active", Active),
        ("create", Create),
        ("delete", Delete),
        ("list", List),
        ("print", Print),
        ("set", Set),
        ("unset", Unset),
        ("quit", Quit),
        ("exit", Quit),
    ];
    let (word, rest) = first_word(text);
    let verb = abbreviated(word, &verbs)?;
    if verb == Quit {
        return Ok(Command { verb, object: Object::Server, names: Vec::new(), changes: Vec::new() });
    }
    let (word, rest) = first_word(rest);
    let objects = [("server", Object::Server), ("queue", Object::Queue), ("node", Object::Node)];
    let object = abbreviated(word.strip_suffix('s').filter(|word| word.len() > 3).unwrap_or(word), &objects)?;
    // The names may be left out, so the next word is one only if it is no attribute.
    let (word, after) = first_word(rest);
    let is_attribute = word.contains('=')
        || ["=", "+=", "-="].iter().any(|operator| after.starts_with(operator))
        || after.is_empty() && (verb == Unset || object == Object::Server && Holder::Server.find(word).is_some());
    let (names, rest) = if is_attribute { ("", rest) } else { (word, after) };
    let changes = changes(rest, matches!(verb, Create | Set))?;
    if changes.is_empty() && matches!(verb, Set | Unset) {
        return Err("no attribute is named".into());
    }
    Ok(Command {
        verb,
        object,
        names: names.split(',').filter(|name| !name.is_empty()).map(String::from).collect(),
        changes,
    })
}

fn changes(text: &str, with_values: bool) -> Result<Vec<Change>, String> {
    let unquoted = |text: &str| {
        let text = text.trim();
        ['"', '\'']
            .into_iter()
            .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
            .unwrap_or(text)
            .to_owned()
    };
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    let mut changes: Vec<Change> = Vec::new();
    for part in unquoted_parts(text, ',').into_iter().filter(|part| !part.trim().is_empty()) {
        let assignment = part.split_once('=').map(|(left, value)| match left.trim() {
            left if left.ends_with('+') => (left[..left.len() - 1].trim(), Operator::Add, value),
            left if left.ends_with('-') => (left[..left.len() - 1].trim(), Operator::Remove, value),
            left => (left, Operator::Assign, value),
        });
        match (assignment.filter(|(name, ..)| is_name(name) && with_values), changes.last_mut()) {
            (Some((name, operator, value)), _) => {
                changes.push(Change { attribute: name.into(), operator, value: unquoted(value) })
            }
            (None, Some(last)) if with_values => last.value += &format!(",{}", unquoted(part)),
            (None, _) if !with_values && is_name(part.trim()) => {
                changes.push(Change { attribute: part.trim().into(), operator: Operator::None, value: String::new() })
            }
            (None, _) => {
                return Err(format!(
                    "\"{}\" is not {}",
                    part.trim(),
                    if with_values { "attribute = value" } else { "an attribute" }
                ));
            }
        }
    }
    refuse_two_values(&changes)?;
    Ok(changes)
}

/// `+=` and `-=` build on what came before, but a later `=` would undo it.
fn refuse_two_values(changes: &[Change]) -> Result<(), String> {
    let mut latest = std::collections::HashMap::new();
    for change in changes {
        if let Some(earlier) = latest.insert(change.attribute.to_ascii_lowercase(), change)
            && change.operator == Operator::Assign
            && (earlier.operator != Operator::Assign || earlier.value != change.value)
        {
            return Err(format!("{} is given two values; keep one", change.attribute));
        }
    }
    Ok(())
}
