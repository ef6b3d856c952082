//! Operands that are ranges: an array's tasks, and a parallel job's slots.

use anyhow::{Context, Result};
use bstr::BStr;
use itertools::join;
use model::job::{Shape, SlotRange};
use model::{Bytes, TaskRange};

use super::{Notation, items, optional, put, text};

/// Grid Engine's stand-in for the open end of a range of slots.
pub const OPEN_END: u32 = 9_999_999;

/// `n[-m[:s]]`. `n:m` is read as `n-m`, and a range that runs backwards is turned round.
pub fn task_range(typed: &str) -> Result<TaskRange> {
    let task = |word: &str| word.parse().ok().filter(|task| (1..=i32::MAX as u32).contains(task));
    let range = || {
        let (first, rest) = typed.split_once(['-', ':']).unwrap_or((typed, typed));
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let (first, last): (u32, u32) = (task(first)?, task(last)?);
        Some(TaskRange { first: first.min(last), last: first.max(last), step: task(step)? })
    };
    range().with_context(|| format!("\"{typed}\" is not one range n[-m[:s]] of numbers from 1 to {}", i32::MAX))
}

pub const TASKS: Notation<Option<TaskRange>> =
    Notation { read: |value, bytes| put(value, task_range(text(bytes)?).map(Some)), show: optional };

fn slot_range(typed: &str) -> Option<SlotRange> {
    let end = |word: &str, open| if word.is_empty() { Some(open) } else { word.parse().ok().filter(|&n| n > 0) };
    let (low, high) = typed.split_once('-').unwrap_or((typed, typed));
    let low = end(low, 1)?;
    let high = end(high, OPEN_END)?;
    let max = Some(low.max(high)).filter(|&max| max != OPEN_END).unwrap_or(u32::MAX);
    (typed != "-").then_some(SlotRange { min: low.min(high), max })
}

pub fn show_slots(slots: &[SlotRange]) -> String {
    join(
        slots.iter().map(|&SlotRange { min, max }| match max {
            u32::MAX => format!("{min}-"),
            _ if min == max => min.to_string(),
            _ => format!("{min}-{max}"),
        }),
        ",",
    )
}

pub const PARALLEL: Notation<Shape> = Notation {
    read: |shape, bytes| {
        let (pe, ranges) = text(bytes)?.rsplit_once(' ').context("the number of slots is missing")?;
        if pe == "NONE" {
            return put(shape, Ok(Shape::Serial));
        }
        let slots: Option<Vec<_>> = items(BStr::new(ranges))?.map(slot_range).collect();
        let slots = slots.filter(|slots| !slots.is_empty());
        let slots = slots.with_context(|| format!("\"{ranges}\" is not a number of slots or a range such as 2-8"))?;
        put(shape, Ok(Shape::Parallel { pe: pe.into(), slots }))
    },
    show: |shape| match shape {
        Shape::Serial | Shape::Hosts(_) | Shape::Chunks { .. } => Bytes::default(),
        Shape::Parallel { pe, slots } => format!("{pe} {}", show_slots(slots)).into(),
    },
};
