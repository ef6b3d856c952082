//! Job ids and array ranges: `101.head`, `102[]`, `102[7].head`, `0-9,20%3`.

use std::fmt;

use itertools::join;
use model::api::{JobKey, JobRef};
use model::{JobId, TaskId, TaskRange, TaskSet};

/// A job, a whole array or a member of one. It is shown without its server, as Maui shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id {
    pub job: JobId,
    pub index: Index,
}

/// Which part of an array an id means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    None,
    All,
    Member(TaskId),
}

impl Id {
    pub fn new(job: JobId, is_array: bool, member: Option<TaskId>) -> Self {
        Self { job, index: if is_array { member.map_or(Index::All, Index::Member) } else { Index::None } }
    }

    /// Whatever names a server is passed over. `102-7` is how old servers wrote a member.
    pub fn parse(text: &str) -> Option<Self> {
        // Several ids in one word must not pass for the first with a long server's name.
        let is_plain = |c: char| c.is_alphanumeric() || "[].-_@:".contains(c);
        let is_port = |rest: &str| rest.split('@').next().and_then(digits::<u16>).is_some();
        let word = text.trim_end();
        if !word.chars().all(is_plain) || !word.split(':').skip(1).all(is_port) {
            return None;
        }
        let own = text.split(['.', '@']).next()?;
        let (job, rest) = own.split_at(own.find(['[', '-']).unwrap_or(own.len()));
        let index = match rest {
            "" => Index::None,
            "[]" => Index::All,
            _ => Index::Member(digits(rest.strip_prefix('-').or_else(|| rest[1..].strip_suffix(']'))?)?),
        };
        Some(Self { job: JobId(digits(job)?), index })
    }

    pub fn member(self) -> Option<TaskId> {
        if let Index::Member(task) = self.index { Some(task) } else { None }
    }

    pub fn at(self, server: &str) -> String {
        format!("{self}.{server}")
    }

    /// One for each range of `members`, if it is a whole array and there are any.
    pub fn references(self, members: Option<&TaskSet>) -> Vec<JobRef> {
        let reference = |tasks| JobRef { key: JobKey::Id(self.job), tasks };
        match (self.member(), members) {
            (None, Some(members)) => members.ranges().map(|range| reference(Some(range))).collect(),
            (member, _) => vec![reference(member.map(TaskRange::single))],
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.index {
            Index::None => self.job.to_string(),
            Index::All => format!("{}[]", self.job),
            Index::Member(task) => format!("{}[{task}]", self.job),
        })
    }
}

/// Whether a name, with any port, is the server's. An empty one is.
pub fn is_server(name: &str, server: &str) -> bool {
    // Toil passes an id on with the line end that `qsub` printed.
    let name = name.split(':').next().unwrap_or(name).trim_end();
    name.is_empty() || name == "localhost" || model::config::short_host_name(name) == server
}

/// Whether an id names no other server.
pub fn is_of(id: &str, server: &str) -> bool {
    let (own, asked_at) = id.split_once('@').unwrap_or((id, ""));
    is_server(own.split_once('.').map_or("", |(_, suffix)| suffix), server) && is_server(asked_at, server)
}

/// A number with no sign.
pub fn digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) { text.parse().ok() } else { None }
}

/// `1,10,50-100`
pub fn members(text: &str) -> Result<TaskSet, String> {
    text.split(',').try_fold(TaskSet::default(), |all, part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match digits(first).zip(digits(last)) {
            Some((first, last)) if first <= last && last < TaskId::MAX => {
                Ok(all.union(&TaskRange { first, last, step: 1 }.into()))
            }
            _ => Err(format!("\"{part}\" is not an index or a rising range such as 0-9")),
        }
    })
}

pub fn show_members(tasks: &TaskSet) -> String {
    let show = |range: TaskRange| match range {
        TaskRange { first, last, step: 1 } if first < last => format!("{first}-{last}"),
        _ => join(range.iter().collect::<Vec<_>>(), ","),
    };
    tasks.ranges().map(show).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_an_id_is_read() {
        let forms = [("101.a-1.org@b", "101"), ("102[].head", "102[]"), ("102[0]", "102[0]"), ("102-7.head", "102[7]")];
        for (text, id) in forms {
            assert_eq!(Id::parse(text).unwrap().to_string(), id);
        }
        for text in ["", "batch", "+1", "1[", "1[x]", "1[][2]", "1[é", "1.a.org 2.a.org", "1.a.org,2.a.org", "1.a:2.a"]
        {
            assert_eq!(Id::parse(text), None, "{text}");
        }
    }

    #[test]
    fn an_id_is_of_the_server_that_it_names() {
        assert!(["1", "1.head\n", "1.head.example.org@head:15001"].iter().all(|id| is_of(id, "head")));
        assert!(!is_of("1.other", "head") && !is_of("1.head@other", "head"));
    }

    #[test]
    fn ranges_are_read_and_shown() {
        assert_eq!(show_members(&members("50-100,1,10,0").unwrap()), "0-1,10,50-100");
        assert!(["", "5-1", "1-9:2", "-1"].iter().all(|text| members(text).is_err()));
    }
}
