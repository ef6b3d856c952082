//! How a binding is written: Grid Engine's `env linear:2`, or Open Cluster Scheduler's `bamount=2,bunit=C`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use model::binding::{Binder, Binding, Packing, Strategy, Unit};
use model::topology::CoreAddress;

use super::notation::{Notation, text};

/// Grid Engine's stand-in for "as many as it has slots".
pub const SLOTS: u32 = i32::MAX as u32;

const BINDERS: [(&str, Binder); 3] =
    [("set", Binder::Shepherd), ("env", Binder::Job), ("pe", Binder::ParallelEnvironment)];
const UNITS: [(&str, Unit); 7] = [
    ("T", Unit::Thread),
    ("C", Unit::Core),
    ("N", Unit::Node),
    ("S", Unit::Socket),
    ("CT", Unit::Thread),
    ("CN", Unit::Node),
    ("CS", Unit::Socket),
];
const SCOPES: [(&str, bool); 2] = [("slot", true), ("host", false)];

pub const BINDING: Notation<Option<Box<Binding>>> = Notation {
    read: |binding, bytes| {
        let text = text(bytes)?;
        if text.contains('=') {
            let parts = text.split(',').map(|part| part.split_once('=').unwrap_or((part, "")));
            for (name, value) in parts {
                set_part(binding, name, value)?;
            }
            return Ok(());
        }
        let (binder, strategy) = text.split_once(' ').unwrap_or(("set", text));
        *binding = Some(Box::new(Binding { binder: named(&BINDERS, binder)?, strategy: read_strategy(strategy)? }));
        Ok(())
    },
    show: |binding| binding.as_deref().map(show).unwrap_or_default().into(),
};

fn named<T: Copy>(words: &[(&str, T)], word: &str) -> Result<T> {
    let found = words.iter().find(|(known, _)| *known == word).map(|&(_, value)| value);
    let known = || words.iter().map(|(known, _)| *known).collect::<Vec<_>>().join(", ");
    found.with_context(|| format!("\"{word}\" is not supported; write one of {}", known()))
}

fn word<T: PartialEq>(words: &[(&'static str, T)], value: T) -> &'static str {
    words.iter().find(|(_, known)| *known == value).map_or("", |(word, _)| word)
}

pub fn binder_word(binder: Binder) -> &'static str {
    word(&BINDERS, binder)
}

fn positive(text: &str) -> Result<u32> {
    text.parse().ok().filter(|&number| number > 0).with_context(|| format!("\"{text}\" is not a count of 1 or more"))
}

fn address(text: &str) -> Result<CoreAddress> {
    let pair = text.split_once(',').and_then(|(socket, core)| socket.parse().ok().zip(core.parse().ok()));
    let (socket, core) = pair.with_context(|| format!("\"{text}\" is not a socket and a core, such as 0,1"))?;
    Ok(CoreAddress { socket, core })
}

fn read_strategy(text: &str) -> Result<Strategy> {
    let start = |rest: &[&str]| rest.first().map(|text| address(text)).transpose();
    Ok(match text.split(':').collect::<Vec<_>>()[..] {
        ["linear"] | ["linear", ""] => Strategy::Linear { amount: None, start: None },
        ["linear", amount, ref rest @ ..] if rest.len() <= 1 => {
            let amount = if amount == "slots" { SLOTS } else { positive(amount)? };
            Strategy::Linear { amount: (amount != SLOTS).then_some(amount), start: start(rest)? }
        }
        ["striding", amount, step, ref rest @ ..] if rest.len() <= 1 => {
            Strategy::Striding { amount: positive(amount)?, step: positive(step)?, start: start(rest)? }
        }
        ["explicit", ref cores @ ..] if !cores.is_empty() => {
            let cores: Vec<_> = cores.iter().map(|text| address(text)).collect::<Result<_>>()?;
            ensure!(cores.iter().collect::<BTreeSet<_>>().len() == cores.len(), "\"{text}\" names a core twice");
            Strategy::Explicit(cores)
        }
        _ => bail!(
            "\"{text}\" is not linear[:N[:SOCKET,CORE]], striding:N:STEP[:SOCKET,CORE] or explicit:SOCKET,CORE[:...]"
        ),
    })
}

/// One of Open Cluster Scheduler's options, named without its dash. All but `binstance` replace a `-binding` strategy.
pub fn set_part(binding: &mut Option<Box<Binding>>, name: &str, value: &str) -> Result<()> {
    let binding = binding.get_or_insert_with(|| Box::new(Binding::one_per_slot(Unit::Core)));
    let mut packing = match binding.strategy {
        Strategy::Packed(packing) => packing,
        _ => Packing::one_per_slot(Unit::Core),
    };
    match name {
        "binstance" => return named(&BINDERS, value).map(|binder| binding.binder = binder),
        "bamount" => packing.amount = if value == "0" { 0 } else { positive(value)? },
        "bstrategy" => named(&[("packed", ()), ("pack", ())], value)?,
        "btype" => packing.per_slot = named(&SCOPES, value)?,
        "bunit" => packing.unit = named(&UNITS, value)?,
        _ => bail!("\"{name}\" is no part of a binding"),
    }
    binding.strategy = Strategy::Packed(packing);
    Ok(())
}

pub fn show(binding: &Binding) -> String {
    let binder = binder_word(binding.binder);
    let listed = |cores: &[CoreAddress]| cores.iter().map(|core| format!(":{core}")).collect::<String>();
    match &binding.strategy {
        Strategy::Linear { amount, start } => {
            let amount = amount.map_or("slots".into(), |amount| amount.to_string());
            format!("{binder} linear:{amount}{}", listed(start.as_slice()))
        }
        Strategy::Striding { amount, step, start } => {
            format!("{binder} striding:{amount}:{step}{}", listed(start.as_slice()))
        }
        Strategy::Explicit(cores) => format!("{binder} explicit{}", listed(cores)),
        Strategy::Packed(Packing { unit, amount, per_slot }) => {
            let scope = word(&SCOPES, *per_slot);
            let unit = word(&UNITS, *unit);
            format!("bamount={amount},binstance={binder},bstrategy=packed,btype={scope},bunit={unit}")
        }
    }
}

/// As `qstat` prints a job's request.
pub fn requested(resources: &model::job::ResourceSpec) -> String {
    resources.binding.as_deref().map_or("NONE".into(), show)
}
