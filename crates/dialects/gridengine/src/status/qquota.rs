//! `qquota`: how much of each resource quota is in use.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use client::Client;
use frontend::flag::Help;
use frontend::flag::Operand::{Required, Rest};
use itertools::join;
use model::api::QuotaUse;
use model::config::{Config, QuotaFilter, QuotaRule, short_host_name};
use model::pattern::Pattern;
use model::{Amount, Name, ValueType};

use crate::report::arguments::{self, Argument, XML};
use crate::report::show;
use crate::report::xml::{DECLARATION, escaped};
use crate::usage::{self, Flag, HELP};
use crate::users;

pub(super) const FLAGS: &[Flag] = &[
    Flag::new("-h", &[Required, Rest], "host,...", "only rules for these hosts or @groups"),
    HELP,
    Flag::new("-l", &[Required, Rest], "resource,...", "only limits on these resources"),
    Flag::new("-P", &[Required, Rest], "project,...", "only rules for these projects"),
    Flag::new("-pe", &[Required, Rest], "pe,...", "only rules for these parallel environments"),
    Flag::new("-q", &[Required, Rest], "queue,...", "only rules for these queues"),
    Flag::new("-u", &[Required, Rest], "user,...", "rules for these users, not the caller; * is everyone"),
    XML,
];

const NAMESPACE: &str =
    "http://arc.liv.ac.uk/repos/darcs/sge/source/source/dist/util/resources/schemas/qquota/qquota.xsd";

/// A rule's filters in the order in which they are printed, each with the flag that narrows it.
const FILTERS: [(&str, &str); 5] =
    [("users", "-u"), ("projects", "-P"), ("pes", "-pe"), ("queues", "-q"), ("hosts", "-h")];

struct QuotaRow<'a> {
    /// Where its limit stands in the configuration: the set, the rule, and within the rule.
    place: (usize, usize, Option<usize>),
    rule: String,
    resource: &'a Name,
    limit: String,
    used: Option<String>,
    /// A filter that counts its members apart is narrowed to the one that this line is about.
    filters: Vec<(&'static str, QuotaFilter)>,
}

pub const USAGE: Help = Help { synopsis: "qquota [options]", flags: || FLAGS.to_vec() };

pub fn main(words: &[OsString], out: &mut dyn Write) -> Result<u8> {
    let mut arguments = arguments::parse(words, FLAGS)?;
    if arguments::wants_help(&arguments) {
        return usage::help(out, &USAGE);
    }
    if arguments.iter().all(|argument| argument.flag != "-u") {
        arguments.push(Argument { flag: "-u", operand: Some("$user".into()) });
    }
    for argument in arguments.iter_mut().filter(|argument| argument.flag == "-u") {
        argument.operand = Some(argument.users()?.join(",").into());
    }
    let mut client = Client::connect()?;
    write(out, &arguments, &*client.config()?, &client.quotas()?)?;
    Ok(0)
}

pub(super) fn write(out: &mut dyn Write, arguments: &[Argument], config: &Config, uses: &[QuotaUse]) -> io::Result<()> {
    let asked = |flag| -> Vec<Name> {
        arguments.iter().filter(|argument| argument.flag == flag).flat_map(Argument::list).collect()
    };
    let resources = asked("-l");
    let members = HashMap::from(FILTERS.map(|(kind, flag)| (kind, asked(flag))));
    let is_asked = |line: &QuotaRow| {
        let named = |name: &Name| config.complex(name).is_some_and(|complex| complex.name == *line.resource);
        let passes = |(kind, filter): &(&str, QuotaFilter)| {
            members[*kind].is_empty() || members[*kind].iter().any(|name| covers(config, kind, filter, name))
        };
        (resources.is_empty() || resources.iter().any(named)) && line.filters.iter().all(passes)
    };
    let in_use = uses.iter().filter(|quota| quota.used != Some(Amount::ZERO));
    let mut lines: Vec<QuotaRow> = in_use.filter_map(|quota| line(config, quota)).filter(is_asked).collect();
    lines.sort_by_key(|line| line.place);
    if arguments.iter().any(|argument| argument.flag == XML.name) {
        write_xml(out, &lines)
    } else {
        write_text(out, &lines)
    }
}

/// Nothing if the rule went between the two questions to the master.
fn line<'a>(config: &Config, quota: &'a QuotaUse) -> Option<QuotaRow<'a>> {
    let set = config.quota_sets.iter().position(|set| set.name == quota.set)?;
    let rule = config.quota_sets[set].rules.get(quota.rule)?;
    let QuotaRule { users, projects, pes, queues, hosts, .. } = rule;
    let scope = &quota.scope;
    let members = [&scope.user, &scope.project, &scope.pe, &scope.queue, &scope.host];
    let filters = FILTERS.iter().zip([users, projects, pes, queues, hosts]).zip(members);
    let filters = filters.filter_map(|(((kind, _), filter), member)| {
        let narrowed = member.clone().map(|member| QuotaFilter { include: vec![member], ..QuotaFilter::default() });
        Some((*kind, narrowed.or_else(|| filter.clone())?))
    });
    let show = |amount: Amount| match quota.kind {
        ValueType::Memory if quota.used.is_some() => show::size(amount.to_f64(), 3),
        ValueType::Time => amount.to_string(),
        kind => kind.show_amount(amount),
    };
    Some(QuotaRow {
        place: (set, quota.rule, rule.limits.iter().position(|limit| limit.complex == quota.complex)),
        rule: format!("{}/{}", quota.set, rule.name.clone().unwrap_or_else(|| (quota.rule + 1).to_string().into())),
        resource: &quota.complex,
        limit: quota.limit.number().map_or_else(|| quota.kind.show(&quota.limit), show),
        used: quota.used.map(show),
        filters: filters.collect(),
    })
}

/// Whether a filter applies to something that `asked` stands for. Either side may hold patterns and groups.
fn covers(config: &Config, kind: &str, filter: &QuotaFilter, asked: &Name) -> bool {
    let is_one = model::pattern::is_literal(asked) && !asked.starts_with('@');
    let group = if kind == "users" && is_one { users::primary_group(asked) } else { None };
    let contains = |set: &str, member: &str| match (set.strip_prefix('@'), kind) {
        (Some(set), "users") => config.userset_has(set, member, group.as_deref().unwrap_or_default()),
        (Some(_), "hosts") if set != member => config.resolve_hosts(&[set.into()]).contains(&short_host_name(member)),
        (None, "hosts") => {
            Pattern::lenient(set).holds(&|entry| config.full_names.matches(entry, &short_host_name(member)))
        }
        _ => Pattern::lenient(set).matches(member),
    };
    if is_one && kind == "hosts" && config.full_names.check(asked).is_err() {
        return false;
    }
    if is_one {
        return filter.admits(|entry| contains(entry, asked));
    }
    filter.include.is_empty() || filter.include.iter().any(|entry| contains(entry, asked) || contains(asked, entry))
}

fn write_text(out: &mut dyn Write, lines: &[QuotaRow]) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "resource quota rule limit                filter\n{}", "-".repeat(80))?;
    }
    for QuotaRow { rule, resource, limit, used, filters, .. } in lines {
        let amounts = format!("{resource}={}{limit}", used.as_ref().map(|used| format!("{used}/")).unwrap_or_default());
        let filter = |(kind, filter): &(&str, QuotaFilter)| {
            let excluded = filter.exclude.iter().map(|name| format!("!{name}"));
            let entries = join(filter.include.iter().map(Name::to_string).chain(excluded), ",");
            if filter.each { format!("{kind} {{{entries}}}") } else { format!("{kind} {entries}") }
        };
        let filters = if filters.is_empty() { "-".into() } else { join(filters.iter().map(filter), " ") };
        writeln!(out, "{rule:18} {amounts:20} {filters}")?;
    }
    Ok(())
}

fn write_xml(out: &mut dyn Write, lines: &[QuotaRow]) -> io::Result<()> {
    writeln!(out, "{DECLARATION}\n<qquota_result xmlns=\"{NAMESPACE}\">")?;
    for line in lines {
        writeln!(out, " <qquota_rule name='{}'>", escaped(&line.rule))?;
        for (kind, filter) in &line.filters {
            for (prefix, names) in [("", &filter.include), ("x", &filter.exclude)] {
                for name in names.iter() {
                    writeln!(out, "   <{prefix}{kind}>{}</{prefix}{kind}>", escaped(name))?;
                }
            }
        }
        let used = line.used.as_ref().map(|used| format!(" value='{used}'")).unwrap_or_default();
        writeln!(out, "   <limit resource='{}' limit='{}'{used}/>", escaped(line.resource), escaped(&line.limit))?;
        writeln!(out, " </qquota_rule>")?;
    }
    writeln!(out, "</qquota_result>")
}
