//! Load sensors: a site's programs, which answer each line of input with `begin`, lines of `host:name:value`, and `end`.
//!
//! Each has a task of its own, so one that hangs or dies only loses its own values.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use model::config::GLOBAL_HOST;
use model::exec::Load;
use model::{Name, Setting};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::daemon::{Event, Events};

/// A sensor that takes longer over one report is started again.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_REPORT_BYTES: u64 = 1 << 20;

pub async fn run(sensor: Name, host: Name, interval: Duration, events: Events) {
    loop {
        let Err(error) = converse(&sensor, &host, interval, &events).await;
        tracing::warn!("load sensor {sensor}: {error}");
        events.send(Event::Sensor(sensor.clone(), Load::default()));
        tokio::time::sleep(interval).await;
    }
}

async fn converse(
    sensor: &Name,
    host: &str,
    interval: Duration,
    events: &Events,
) -> io::Result<std::convert::Infallible> {
    let (user, path) =
        model::config::Hook::split_user(sensor).map_or((None, &**sensor), |(user, path)| (Some(user), path));
    let mut command = Command::new(path);
    if let Some(name) = user {
        let user = nix::unistd::User::from_name(name)?
            .ok_or_else(|| io::Error::other(format!("this host does not know user {name}")))?;
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    let modified = || std::fs::metadata(path).and_then(|file| file.modified()).ok();
    let (version, mut child) =
        (modified(), command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?);
    let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let mut output = BufReader::new(output);
    while modified() == version {
        input.write_all(b"\n").await?;
        let report = async {
            let (mut load, mut lines) = (Load::default(), (&mut output).take(MAX_REPORT_BYTES).split(b'\n'));
            while let Some(line) = lines.next_segment().await? {
                match String::from_utf8_lossy(&line).trim() {
                    "end" => return Ok(load),
                    line => read_line(line, host, &mut load),
                }
            }
            Err(io::Error::other("it has ended, or its report has no end"))
        };
        events.send(Event::Sensor(sensor.clone(), tokio::time::timeout(PATIENCE, report).await??));
        tokio::time::sleep(interval).await;
    }
    let _ = input.write_all(b"quit\n").await;
    Err(io::Error::other("the file has changed, so it is started again"))
}

/// A host speaks only for itself and for the cluster.
pub fn read_line(line: &str, own: &str, load: &mut Load) {
    if let [host, name, value] = line.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] {
        match wire::cell::short_host_name(host) {
            host if host == own => load.host.push(Setting::new(name, value)),
            host if host == GLOBAL_HOST => load.global.push(Setting::new(name, value)),
            _ => {}
        }
    }
}
