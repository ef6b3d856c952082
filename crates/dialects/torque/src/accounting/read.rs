//! Reading the accounting lines of any Torque's server, old or new.

use jiff::civil::DateTime;
use model::{JobId, TaskId};

use crate::ids::{self, Id, digits};
use crate::units::{self, LOG_TIME};

/// One line of any Torque's accounting.
#[derive(Clone, Debug, PartialEq)]
pub struct AccountingEntry<'a> {
    /// In the server's own time zone.
    pub time: DateTime,
    pub kind: char,
    pub job: JobId,
    pub member: Option<TaskId>,
    pub fields: Vec<(&'a str, &'a str)>,
}

impl<'a> AccountingEntry<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let [time, kind, id, rest] = text.splitn(4, ';').collect::<Vec<_>>()[..] else {
            return Err("it is not TIME;TYPE;JOB;TEXT".into());
        };
        let time = DateTime::strptime(LOG_TIME, time).map_err(|_| format!("\"{time}\" is not MM/DD/YYYY HH:MM:SS"))?;
        let kind = kind.parse().map_err(|_| format!("the type \"{kind}\" is not one letter"))?;
        let id = Id::parse(id).ok_or_else(|| format!("\"{id}\" is not the id of a job"))?;
        let fields = rest.split_whitespace().filter_map(|field| field.split_once('=')).collect();
        Ok(Self { time, kind, job: id.job, member: id.member(), fields })
    }

    /// Servers differ in the case of their keys.
    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.fields.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|(_, value)| *value)
    }

    /// A time such as `resources_used.walltime`.
    pub fn seconds(&self, key: &str) -> Result<Option<u64>, String> {
        self.field(key).map(units::time).transpose()
    }

    /// A size such as `resources_used.mem`.
    pub fn bytes(&self, key: &str) -> Result<Option<u64>, String> {
        self.field(key).map(units::size).transpose()
    }

    /// Each host of `exec_host` with its count of processors, from `n/7+n/6`, `c1/0-3,5` or `c1/0*13`.
    pub fn processors(&self) -> Result<Vec<(&'a str, u64)>, String> {
        let mut hosts: Vec<(&str, u64)> = Vec::new();
        for entry in self.field("exec_host").into_iter().flat_map(|list| list.split('+')) {
            let (host, numbers) = entry.split_once('/').unwrap_or((entry, "0"));
            let count = match numbers.split_once('*') {
                Some((_, count)) => digits(count).ok_or_else(|| format!("\"{entry}\" has no count after its *"))?,
                None => ids::members(numbers)?.len(),
            };
            match hosts.iter_mut().find(|(known, _)| *known == host) {
                Some((_, sum)) => *sum = sum.saturating_add(count),
                None => hosts.push((host, count)),
            }
        }
        Ok(hosts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_old_and_new_servers_are_read() {
        let text = "03/04/2024 10:30:00;E;7-2.h.org;Exit_status=271 exec_host=n/7+c1/0-3,5+n/6+c2/0*13 Resource_List.nodes=2:ppn=4 \
            resources_used.mem=2kb resources_used.walltime=01:00:01\r";
        let line = AccountingEntry::parse(text).unwrap();
        assert_eq!((line.kind, line.job, line.member), ('E', JobId(7), Some(2)));
        assert_eq!((line.field("exit_status"), line.field("Resource_List.nodes")), (Some("271"), Some("2:ppn=4")));
        assert_eq!(line.processors().unwrap(), [("n", 2), ("c1", 5), ("c2", 13)]);
        assert_eq!(
            (line.bytes("resources_used.mem"), line.seconds("resources_used.walltime")),
            (Ok(Some(2048)), Ok(Some(3601)))
        );
        assert!(["", "a;E;1;", "03/04/2024 10:30:00;E;x;"].iter().all(|text| AccountingEntry::parse(text).is_err()));
    }
}
