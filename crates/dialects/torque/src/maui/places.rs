//! How Maui's commands and its configuration name nodes and partitions.

use regex_lite::Regex;

use crate::arguments::Arguments;
use crate::fault::Fault;
use crate::nodes::Node;

pub fn check_partition(line: &Arguments) -> Result<(), Fault> {
    match line.value('p').as_deref() {
        None | Some("ALL" | "DEFAULT") => Ok(()),
        Some(name) => Err(line.mistake(format_args!("there is no partition {name}, only DEFAULT"))),
    }
}

/// `ALL`, or a regular expression that matches any part of a name.
pub fn node_expression(expression: &str) -> Result<Regex, String> {
    // An empty alternative would match every node.
    let parts: Vec<_> = expression.split([',', ' ']).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        return Err(format!("'{expression}' names no node"));
    }
    let pattern = if expression == "ALL" { String::new() } else { parts.join("|") };
    Regex::new(&pattern).map_err(|error| format!("'{expression}' is no regular expression: {error}"))
}

pub fn matching<'a, 'b>(nodes: &'a [Node<'b>], expression: &str) -> Result<Vec<&'a Node<'b>>, String> {
    let pattern = node_expression(expression)?;
    let found: Vec<_> = nodes.iter().filter(|node| pattern.is_match(node.name())).collect();
    if found.is_empty() { Err(format!("no node matches '{expression}'")) } else { Ok(found) }
}
