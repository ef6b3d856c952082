//! A binding as the parameters `binding_*`. One that only Open Cluster Scheduler's options can write stays whole.

use anyhow::{Context, Result};
use model::binding::{Binding, Strategy};

use super::parameters::Parameters;
use crate::options::binding::{SLOTS, binder_word, show};

pub fn parts(binding: &Binding) -> Vec<(String, String)> {
    let mut numbers = Vec::new();
    let (strategy, start) = match binding.strategy {
        Strategy::Linear { amount, start } => {
            numbers.push(("amount".into(), amount.unwrap_or(SLOTS)));
            ("linear", start)
        }
        Strategy::Striding { amount, step, start } => {
            numbers.extend([("amount".into(), amount), ("step".into(), step)]);
            ("striding", start)
        }
        Strategy::Explicit(ref cores) => {
            numbers.push(("exp_n".into(), cores.len() as u32));
            for (index, at) in cores.iter().enumerate() {
                numbers.extend([(format!("exp_socket{index}"), at.socket), (format!("exp_core{index}"), at.core)]);
            }
            ("explicit", None)
        }
        Strategy::Packed(_) => return vec![("binding".into(), show(binding))],
    };
    numbers.extend(start.into_iter().flat_map(|at| [("socket".into(), at.socket), ("core".into(), at.core)]));
    let words = [("strategy".into(), strategy.into()), ("type".into(), binder_word(binding.binder).into())];
    let parts = numbers.into_iter().map(|(name, number): (String, _)| (name, number.to_string())).chain(words);
    parts.map(|(name, value)| (format!("binding_{name}"), value)).collect()
}

/// The operand of `-binding` that the parameters amount to. Empty for none.
pub fn joined(parameters: &Parameters) -> Result<String> {
    let part = |name: &str| parameters.get(&format!("binding_{name}")).map(ToString::to_string);
    let needed = |name: &str| part(name).with_context(|| format!("it set no binding_{name}"));
    // Verifiers write -1 for "anywhere".
    let start = part("socket").zip(part("core")).filter(|(socket, _)| !socket.starts_with('-'));
    let start = start.map_or(String::new(), |(socket, core)| format!(":{socket},{core}"));
    let strategy = match part("strategy").as_deref() {
        None | Some("no_job_binding") => return Ok(parameters.get("binding").cloned().unwrap_or_default().to_string()),
        Some("linear") => format!("linear:{}{start}", needed("amount")?),
        Some("linear_automatic") => format!("linear:{}", needed("amount")?),
        Some("striding") => format!("striding:{}:{}{start}", needed("amount")?, needed("step")?),
        Some("striding_automatic") => format!("striding:{}:{}", needed("amount")?, needed("step")?),
        Some("explicit") => {
            let count: u32 = needed("exp_n")?.parse().context("it set binding_exp_n to what is no count")?;
            let core =
                |at| Ok(format!(":{},{}", needed(&format!("exp_socket{at}"))?, needed(&format!("exp_core{at}"))?));
            format!("explicit{}", (0..count).map(core).collect::<Result<String>>()?)
        }
        Some(other) => other.into(),
    };
    Ok(format!("{} {strategy}", part("type").as_deref().unwrap_or("set")))
}
