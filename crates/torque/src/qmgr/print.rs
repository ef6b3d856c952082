//! `list`, and `print`, whose output makes the same objects again.

use std::io::{self, Write};

use anyhow::Result;
use model::config::WHOLE_CLUSTER;

use super::values::{Holder, Values, queue_values, server_values};
use super::{Command, Object, Verb};
use crate::attributes::Attributes;
use crate::fault::{Code, Fault};
use crate::nodes;
use crate::qstat::queues::{self, Counts};
use crate::server::Server;

pub fn show(server: &mut Server, command: &Command, out: &mut dyn Write) -> Result<()> {
    let is_wanted = |name: &str| {
        let is_it = |asked: &str| name == asked || name.split('.').next() == Some(asked);
        command.changes.is_empty() || command.changes.iter().any(|change| is_it(&change.attribute))
    };
    let list = |out: &mut dyn Write, title: String, mut attributes: Attributes| {
        attributes.0.retain(|(name, _)| is_wanted(name));
        writeln!(out, "{title}").and_then(|()| attributes.write_lines(out, "\t", false))
    };
    if command.object == Object::Node {
        let (site, status) = server.survey(nodes::query())?;
        let all = site.nodes(&status);
        let find = |name: &String| {
            all.iter()
                .find(|node| node.name() == wire::cell::short_host_name(name))
                .ok_or_else(|| Code::UNKNOWN_NODE.about(name))
        };
        let named: Vec<_> = command.names.iter().map(find).collect::<Result<_, _>>()?;
        for node in if named.is_empty() { all.iter().collect() } else { named } {
            match command.verb {
                Verb::List => list(out, format!("Node {}", node.name()), node.attributes(&site.server))?,
                _ => print_node(out, node)?,
            }
        }
        return Ok(());
    }
    let (site, counts) = Counts::survey(server)?;
    let known: Vec<String> = queues::names(&site.config).into_iter().map(ToString::to_string).collect();
    if !command.names.iter().all(|name| known.contains(name)) {
        return Err(Fault::new(Code::UNKNOWN_QUEUE.status(), Code::UNKNOWN_QUEUE.1).into());
    }
    let is_whole_dump = command.verb == Verb::Print && command.changes.is_empty();
    let shows_queues = command.object == Object::Queue || is_whole_dump;
    if shows_queues && is_whole_dump {
        writeln!(out, "#\n# Create queues and set their attributes.\n#")?;
    }
    for name in if command.names.is_empty() { &known } else { &command.names }.iter().filter(|_| shows_queues) {
        let values = queue_values(&site.config, name);
        if command.verb == Verb::List {
            list(out, format!("Queue {name}"), counts.attributes(&site.config, name, &values))?;
        } else {
            writeln!(out, "#\n# Create and define queue {name}\n#\ncreate queue {name}")?;
            print_values(out, &format!("queue {name}"), Holder::Queue, &values, &is_wanted)?;
        }
    }
    if command.object == Object::Server {
        let mut values = server_values(&site.config, &site.server);
        values.put(Holder::Server, "next_job_number", server.client.ping()?.last_job.0 + 1);
        if command.verb == Verb::List {
            list(out, format!("Server {}", site.server), counts.attributes(&site.config, WHOLE_CLUSTER, &values))?;
        } else {
            writeln!(out, "#\n# Set server attributes.\n#")?;
            print_values(out, "server", Holder::Server, &values, &is_wanted)?;
        }
    }
    Ok(())
}

fn print_value(out: &mut dyn Write, subject: &str, name: &str, entries: &[&str]) -> io::Result<()> {
    entries.iter().enumerate().try_for_each(|(at, entry)| {
        let needs_quotes = entry.contains(|c: char| c.is_whitespace() || "#;,'\"".contains(c));
        let quote = if needs_quotes { if entry.contains('"') { "'" } else { "\"" } } else { "" };
        writeln!(out, "set {subject} {name} {} {quote}{entry}{quote}", if at == 0 { "=" } else { "+=" })
    })
}

fn print_values(
    out: &mut dyn Write,
    subject: &str,
    holder: Holder,
    values: &Values,
    is_wanted: &dyn Fn(&str) -> bool,
) -> io::Result<()> {
    values.iter().filter(|(name, _)| is_wanted(name)).try_for_each(|(name, value)| {
        let entries = if holder.is_list(name) { value.split(',').collect() } else { vec![value.as_str()] };
        print_value(out, subject, name, &entries)
    })
}

fn print_node(out: &mut dyn Write, node: &nodes::Node) -> io::Result<()> {
    let subject = format!("node {}", node.name());
    writeln!(out, "#\n# Create and define {subject}\n#\ncreate {subject}")?;
    print_value(out, &subject, "state", &[if node.labels.offline { "offline" } else { "free" }])?;
    print_value(out, &subject, "np", &[&node.np.to_string()])?;
    print_value(out, &subject, "properties", &node.labels.properties.iter().map(|it| it.as_str()).collect::<Vec<_>>())?;
    print_value(out, &subject, "ntype", &["cluster"])?;
    node.note().map_or(Ok(()), |note| print_value(out, &subject, "note", &[&note]))?;
    if node.gpus > 0 { print_value(out, &subject, "gpus", &[&node.gpus.to_string()]) } else { Ok(()) }
}
