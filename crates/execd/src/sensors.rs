//! Load sensors: a site's programs, which answer each line of input with `begin`, lines of `host:name:value`, and `end`.
//!
//! Each has a task of its own, so one that hangs or dies only loses its own values. It is then started again.

use std::collections::HashSet;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use model::config::{FullNames, GLOBAL_HOST, short_host_name};
use model::exec::Load;
use model::{Name, NameValue};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::daemon::{Event, Events};

const MAX_REPORT_BYTES: u64 = 1 << 20;
/// A sensor repeats its lines with every report, so each kind of bad line is logged once, and only so many kinds.
const MAX_LOGGED_PROBLEMS: usize = 20;

/// How often a sensor is asked, and how long it may take to answer.
#[derive(Clone, Copy)]
pub struct Timing {
    pub interval: Duration,
    pub timeout: Duration,
}

/// Kills a sensor when dropped, with whatever command it hangs in.
struct ProcessGroup(Pid);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

pub async fn run(sensor: Name, host: Name, timing: Timing, events: Events) {
    loop {
        match converse(&sensor, &host, timing, &events).await {
            Ok(()) => tracing::info!("load sensor {sensor}: the file has changed, so it is started again"),
            Err(error) => {
                tracing::warn!("load sensor {sensor}: {error}");
                events.send(Event::Sensor(sensor.clone(), Err(error.to_string())));
                tokio::time::sleep(timing.interval).await;
            }
        }
    }
}

/// Returns when the sensor's file has changed.
async fn converse(sensor: &Name, host: &str, timing: Timing, events: &Events) -> io::Result<()> {
    let (user, path) =
        model::config::Hook::split_user(sensor).map_or((None, &**sensor), |(user, path)| (Some(user), path));
    let mut command = Command::new(path);
    if let Some(name) = user {
        let user = nix::unistd::User::from_name(name)?
            .ok_or_else(|| io::Error::other(format!("this host does not know user {name}")))?;
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).current_dir("/");
    }
    let modified = || std::fs::metadata(path).and_then(|file| file.modified()).ok();
    let version = modified();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
    let _group = child.id().map(|leader| ProcessGroup(Pid::from_raw(leader.cast_signed())));
    let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let mut output = BufReader::new(output);
    let mut logged = HashSet::new();
    let printed = wire::cell::printed_host_name()?;
    let host = if short_host_name(&printed) == host { &printed } else { host };
    while modified() == version {
        let report = async {
            input.write_all(b"\n").await.map_err(|_| io::Error::other("it has ended"))?;
            let (mut load, mut lines) = (Load::default(), (&mut output).take(MAX_REPORT_BYTES).split(b'\n'));
            while let Some(line) = lines.next_segment().await? {
                match String::from_utf8_lossy(&line).trim() {
                    "end" => return Ok(load),
                    line => {
                        if let Err(why) = read_line(line, host, &mut load)
                            && logged.len() < MAX_LOGGED_PROBLEMS
                            && logged.insert(why.clone())
                        {
                            tracing::warn!("load sensor {sensor}: {line:.200} is left out, since {why:.200}");
                        }
                    }
                }
            }
            Err(io::Error::other("it has ended, or its report has no end"))
        };
        let Ok(load) = tokio::time::timeout(timing.timeout, report).await else {
            return Err(io::Error::other(format!(
                "it gave no report for {} s (max_unheard)",
                timing.timeout.as_secs()
            )));
        };
        events.send(Event::Sensor(sensor.clone(), Ok(load?)));
        tokio::time::sleep(timing.interval).await;
    }
    let _ = tokio::time::timeout(timing.interval, input.write_all(b"quit\n")).await;
    Ok(())
}

/// A host speaks only for itself and for the cluster. `own` has its domain, if it has one.
pub fn read_line(line: &str, own: &str, load: &mut Load) -> Result<(), String> {
    if line.is_empty() || line == "begin" {
        return Ok(());
    }
    let fields: Vec<&str> = line.splitn(3, ':').map(str::trim).collect();
    let (host, name, value) = match fields[..] {
        [host, name, value] if !name.is_empty() && !value.is_empty() => (host, name, value),
        _ => return Err("it is not of the form host:name:value".into()),
    };
    let short = short_host_name(host);
    if short == GLOBAL_HOST {
        load.global.push(NameValue::new(name, value));
    } else if short == short_host_name(own) && FullNames::of(own).check(host).is_ok() {
        load.host.push(NameValue::new(name, value));
    } else {
        return Err(format!("{host} is neither {own} nor {GLOBAL_HOST}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_counts_only_for_this_host_or_the_cluster() {
        let mut load = Load::default();
        let mut read = |line| read_line(line, "n1.a.example.org", &mut load);
        for good in ["begin", "", "n1:a:1", "N1.a.example.org : b : 2", "global:c:3"] {
            assert_eq!(read(good), Ok(()), "{good}");
        }
        for other in ["localhost:d:4", "n1.b.example.org:d:4"] {
            assert!(read(other).unwrap_err().contains("is neither n1.a.example.org"), "{other}");
        }
        for malformed in ["n1:d", "n1 d 4", "n1:d:", "n1::4"] {
            assert!(read(malformed).unwrap_err().contains("host:name:value"), "{malformed}");
        }
        assert_eq!((load.host.len(), load.global.len()), (2, 1));
    }
}
