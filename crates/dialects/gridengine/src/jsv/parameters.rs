//! A job as a verifier sees it: a parameter for each attribute, except for a few that come in parts.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use model::Bytes;
use model::job::Shape;

use crate::options::notation::{OPEN_END, yes_or_no};
use crate::options::{Attribute, ParsedJob, Tool};

/// Who submits the job, and by which command.
pub struct Origin<'a> {
    /// `client` or `master`
    pub context: &'static str,
    pub tool: Tool,
    pub user: &'a str,
    pub group: &'a str,
}

/// Those that have a value.
pub type Parameters = BTreeMap<String, Bytes>;

/// The attributes that are not one parameter of their own name. The environment has commands of its own.
const IN_PARTS: [&str; 5] = ["binding", "pe", "t", "c", "v"];
const FIXED: [&str; 7] = ["VERSION", "CONTEXT", "CLIENT", "USER", "GROUP", "JOB_ID", "b"];

pub fn of(parsed: &ParsedJob, origin: &Origin) -> Parameters {
    let command = &parsed.job.payload.command;
    let mut parameters = Parameters::new();
    let mut put = |name: &str, value: &[u8]| {
        if !value.is_empty() {
            parameters.extend([(name.into(), value.into())]);
        }
    };
    let Origin { context, tool, user, group } = *origin;
    let fixed = [("VERSION", "1.0"), ("CONTEXT", context), ("CLIENT", tool.name()), ("USER", user), ("GROUP", group)];
    for (name, value) in fixed {
        put(name, value.as_bytes());
    }
    put("CMDNAME", if command.program.is_empty() { b"NONE" } else { &command.program });
    for (index, argument) in command.arguments.iter().enumerate() {
        put(&format!("CMDARG{index}"), argument);
    }
    for attribute in Attribute::all() {
        let value = attribute.show(parsed);
        match attribute.name {
            "c" => put(if value.contains(&b':') { "c_interval" } else { "c_occasion" }, &value),
            "b" if value == "n" => {}
            name if IN_PARTS.contains(&name) => {}
            name => put(name, &value),
        }
    }
    put("now", if parsed.job.spec.resources.immediate { b"y" } else { b"" });
    let binding = parsed.job.spec.resources.binding.iter().flat_map(|binding| super::binding::parts(binding));
    for (name, value) in binding {
        put(&name, value.as_bytes());
    }
    let mut numbers = vec![("CMDARGS", command.arguments.len() as u32)];
    if let Shape::Parallel { pe, .. } = &parsed.job.spec.resources.shape {
        let slots = parsed.job.spec.resources.slot_bounds();
        put("pe_name", pe.as_bytes());
        numbers.extend([("pe_min", slots.min), ("pe_max", slots.max.min(OPEN_END))]);
    }
    if let Some(tasks) = parsed.job.spec.array {
        numbers.extend([("t_min", tasks.first), ("t_max", tasks.last), ("t_step", tasks.step)]);
    }
    for (name, number) in numbers {
        put(name, number.to_string().as_bytes());
    }
    parameters
}

/// Changes the job where `corrected` differs from what was `sent`.
pub fn apply(parsed: &mut ParsedJob, sent: &Parameters, corrected: &Parameters) -> Result<()> {
    let value = |name: &str| corrected.get(name).cloned().unwrap_or_default();
    let or = |name, default: Bytes| corrected.get(name).cloned().unwrap_or(default);
    let added_or_changed = corrected.keys().filter(|&name| sent.get(name) != corrected.get(name));
    // What is unset goes first, so that `c_interval` can take the place of `c_occasion`.
    for name in sent.keys().filter(|&name| !corrected.contains_key(name)).chain(added_or_changed) {
        let (attribute, text) = match name.as_str() {
            "b" if value("b") == "n" && parsed.job.payload.script.is_some() => continue,
            name if FIXED.contains(&name) => bail!("it may not change {name}"),
            "CMDNAME" => {
                ensure!(parsed.job.payload.script.is_none(), "it may change CMDNAME only for a binary job");
                parsed.job.payload.command.program = value("CMDNAME");
                continue;
            }
            "now" => {
                let choice = or("now", "n".into());
                parsed.job.spec.resources_mut().immediate = yes_or_no(choice.as_bstr()).context("its value for now")?;
                continue;
            }
            name if name.starts_with("CMDARG") => {
                let count = value("CMDARGS").to_str().ok().and_then(|count| count.parse::<u16>().ok());
                let indices = 0..count.context("it set CMDARGS to what is no count")?;
                parsed.job.payload.command.arguments = indices.map(|index| value(&format!("CMDARG{index}"))).collect();
                continue;
            }
            name if name.starts_with("binding") => ("binding", super::binding::joined(corrected)?.into()),
            "pe_name" | "pe_min" | "pe_max" if !corrected.contains_key("pe_name") => ("pe", Bytes::default()),
            "pe_name" | "pe_min" | "pe_max" => {
                let min = or("pe_min", "1".into());
                ("pe", format!("{} {min}-{}", value("pe_name"), or("pe_max", min.clone())).into())
            }
            "t_min" | "t_max" | "t_step" if !corrected.contains_key("t_max") => ("t", Bytes::default()),
            "t_min" | "t_max" | "t_step" => {
                ("t", format!("{}-{}:{}", or("t_min", "1".into()), value("t_max"), or("t_step", "1".into())).into())
            }
            "c_interval" | "c_occasion" => ("c", value(name)),
            name => (name, value(name)),
        };
        Attribute::named(attribute)?
            .replace(parsed, text.as_bstr())
            .with_context(|| format!("its value for {name}"))?;
    }
    Ok(())
}
