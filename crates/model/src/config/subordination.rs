//! Queues that give way to others.

use serde::{Deserialize, Serialize};

use super::{Amend, Member, Mention, Notation, Problem, Style, list_words};
use crate::Name;

/// The queues on the same host that give way to this one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Subordination {
    #[default]
    None,
    /// Each is suspended once this queue has that many slots in use, or is full.
    Queues(Vec<(Name, Option<u32>)>),
    /// One task of theirs is suspended for each slot in use beyond `threshold`, over this queue and them.
    Slotwise { threshold: u32, queues: Vec<SlotwiseSubordinate> },
}

/// A queue that gives up slots, one task at a time, when a host has too many in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotwiseSubordinate {
    pub queue: Name,
    /// The queue with the highest number gives way first.
    pub seq_no: u32,
    /// Suspend the task that has run longest (`lr`), not the shortest (`sr`).
    pub longest_first: bool,
}

impl Member for (Name, Option<u32>) {
    const SEPARATOR: &str = ", ";

    fn read_member(word: &str) -> Result<Self, Problem> {
        let (queue, slots) = word.split_once('=').map_or((word, None), |(queue, slots)| (queue, Some(slots)));
        Ok((Name::read(queue)?, slots.map(u32::read).transpose()?))
    }

    fn write_member(&self) -> String {
        self.1.map_or_else(|| self.0.to_string(), |slots| format!("{}={slots}", self.0))
    }

    fn mention(&self) -> Mention<'_> {
        (&self.0, None)
    }

    fn name_mut(&mut self) -> &mut Name {
        &mut self.0
    }
}

impl SlotwiseSubordinate {
    fn read(word: &str) -> Result<Self, Problem> {
        let mut parts = word.splitn(3, ':');
        let queue = Name::read(parts.next().unwrap_or_default())?;
        let seq_no = parts.next().filter(|part| !part.is_empty()).map_or(Ok(0), u32::read)?;
        match parts.next().unwrap_or("sr") {
            action @ ("sr" | "lr") => Ok(Self { queue, seq_no, longest_first: action == "lr" }),
            action => Err(format!("\"{action}\" is not sr or lr")),
        }
    }

    fn write(&self) -> String {
        format!("{}:{}:{}", self.queue, self.seq_no, if self.longest_first { "lr" } else { "sr" })
    }
}

impl Subordination {
    fn of(queues: Vec<(Name, Option<u32>)>) -> Self {
        if queues.is_empty() { Self::None } else { Self::Queues(queues) }
    }
}

impl Notation for Subordination {
    fn read(text: &str) -> Result<Self, Problem> {
        let Some((head, list)) = text.split_once('(') else { return Vec::read(text).map(Self::of) };
        let malformed = || format!("\"{text}\" is not of the form slots=N(queue:seq_no:sr, ...)");
        let threshold = u32::read(head.strip_prefix("slots=").ok_or_else(malformed)?.trim())?;
        let list = list.strip_suffix(')').ok_or_else(malformed)?;
        let queues = list_words(list).map(SlotwiseSubordinate::read).collect::<Result<Vec<_>, _>>()?;
        if queues.is_empty() { Err(malformed()) } else { Ok(Self::Slotwise { threshold, queues }) }
    }

    fn write(&self, style: Style) -> String {
        match self {
            Self::None => "NONE".into(),
            Self::Queues(queues) => queues.write(style),
            Self::Slotwise { threshold, queues } => {
                let queues: Vec<_> = queues.iter().map(SlotwiseSubordinate::write).collect();
                format!("slots={threshold}({})", queues.join(", "))
            }
        }
    }

    fn empty() -> Option<Self> {
        Some(Self::None)
    }

    fn merge(&mut self, how: Amend, given: Self) -> Result<Vec<String>, Problem> {
        let mut notes = Vec::new();
        *self = match (self.clone(), given) {
            (Self::Queues(mut queues), Self::Queues(given)) => {
                notes = queues.merge(how, given)?;
                Self::of(queues)
            }
            (Self::Slotwise { threshold: old, mut queues }, Self::Slotwise { threshold, queues: given })
                if how != Amend::Replace =>
            {
                queues.retain(|old| given.iter().all(|new| new.queue != old.queue));
                match how {
                    Amend::Delete if queues.is_empty() => Self::None,
                    Amend::Delete => Self::Slotwise { threshold: old, queues },
                    _ => Self::Slotwise { threshold, queues: [queues, given].concat() },
                }
            }
            (Self::None, _) if how == Amend::Delete => Self::None,
            (old, given) if old == Self::None || matches!(how, Amend::Replace | Amend::Modify) => given,
            (old, Self::None) => old,
            _ => return Err("queue-wise and slot-wise subordination do not mix; replace it with -rattr".into()),
        };
        Ok(notes)
    }

    fn mentions(&self) -> Vec<Mention<'_>> {
        match self {
            Self::None => Vec::new(),
            Self::Queues(queues) => queues.mentions(),
            Self::Slotwise { queues, .. } => queues.iter().map(|subordinate| (&subordinate.queue, None)).collect(),
        }
    }
}
