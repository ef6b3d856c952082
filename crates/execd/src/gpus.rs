//! Finding the host's GPUs, and trying again for as long as some cannot be listed.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use model::exec::{Gpu, HostFacts};
use model::instances::GPU;
use model::{Name, NameValue};
use tokio::process::{Child, Command};
use wire::frame;

use crate::daemon::{Event, Events};
use crate::nvml::Listing;

/// How long the host's other slots wait for the first answer.
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// Without persistence mode, the driver takes seconds to bring up each device.
const TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// For a host that has the library and no sign of a GPU, as all do that share an image with GPU hosts.
const IDLE_RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// The outcome of one try.
#[derive(Clone, Debug, PartialEq)]
pub struct Discovery {
    gpus: Vec<Gpu>,
    error: Option<Name>,
    unlisted: Vec<Name>,
    /// Nothing if there is no reason to try again.
    retry_after: Option<Duration>,
}

impl Discovery {
    /// `devices` are the files of GPUs in /dev.
    fn new(listing: Listing, mut devices: Vec<Name>) -> Self {
        let mut retry_after = None;
        let (gpus, error) = match listing {
            Listing::Listed { gpus, error } => (gpus, error),
            Listing::NoLibrary if devices.is_empty() => (Vec::new(), None),
            Listing::NoLibrary => (Vec::new(), Some("libnvidia-ml.so.1 cannot be loaded".into())),
            Listing::NoDriver if devices.is_empty() => {
                retry_after = Some(IDLE_RETRY_INTERVAL);
                (Vec::new(), None)
            }
            Listing::NoDriver => (Vec::new(), Some("NVIDIA's driver is not loaded".into())),
        };
        if error.is_some() {
            retry_after = Some(RETRY_INTERVAL);
        }
        devices.retain(|device| gpus.iter().all(|gpu| gpu.device != *device));
        Self { gpus, error: error.map(Name::from), unlisted: devices, retry_after }
    }

    fn failed(why: String) -> Self {
        Self::new(Listing::Listed { gpus: Vec::new(), error: Some(why) }, device_files())
    }

    pub fn record_in(self, facts: &mut HostFacts) {
        if let Some(error) = &self.error {
            tracing::warn!("cannot list all GPUs, so those that are not listed are closed to jobs: {error}");
        }
        facts.capacities.retain(|capacity| capacity.name != GPU);
        if !self.gpus.is_empty() {
            let isolation =
                if facts.isolates_devices { "only those that it is given" } else { "any: no cgroup stops it" };
            tracing::info!("found {} GPUs; a job can open {isolation}", self.gpus.len());
            let numbers: Vec<_> = self.gpus.iter().map(|gpu| gpu.number.to_string()).collect();
            facts.capacities.push(NameValue::new(GPU, format!("{}({})", numbers.len(), numbers.join(" "))));
        }
        facts.gpus = self.gpus;
        facts.gpu_error = self.error;
        facts.unlisted_gpus = self.unlisted;
    }
}

/// Returns what is known after a short wait. Each later change is an event.
pub async fn start_discovery(events: Events) -> Discovery {
    let mut first_try = tokio::spawn(discover());
    let (known, pending) = match tokio::time::timeout(FIRST_WAIT, &mut first_try).await {
        Ok(Ok(discovery)) => (discovery, None),
        Ok(Err(error)) => (Discovery::failed(error.to_string()), None),
        Err(_) => (Discovery::failed("NVML has not answered yet".into()), Some(first_try)),
    };
    let mut latest = known.clone();
    tokio::spawn(async move {
        if let Some(first_try) = pending
            && let Ok(discovery) = first_try.await
        {
            latest = discovery;
            events.send(Event::Gpus(latest.clone()));
        }
        while let Some(pause) = latest.retry_after {
            tokio::time::sleep(pause).await;
            let discovery = discover().await;
            if discovery != latest {
                latest = discovery;
                events.send(Event::Gpus(latest.clone()));
            }
        }
    });
    known
}

async fn discover() -> Discovery {
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0("gridmill").arg("list-gpus").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = match Command::from(command).kill_on_drop(true).spawn() {
        Ok(child) => child,
        Err(error) => return Discovery::failed(format!("cannot start the process that asks NVML: {error}")),
    };
    let answer = tokio::time::timeout(TIMEOUT, read_listing(&mut child)).await;
    // One that is stuck in the driver is waited for, so that no more pile up behind it.
    let _ = child.kill().await;
    match answer {
        Ok(Ok(listing)) => Discovery::new(listing, device_files()),
        Ok(Err(_)) => Discovery::failed("the process that asks NVML ended without an answer".into()),
        Err(_) => Discovery::failed(format!("NVML did not answer within {} s", TIMEOUT.as_secs())),
    }
}

async fn read_listing(child: &mut Child) -> io::Result<Listing> {
    let mut output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    frame::receive(&mut output, frame::MAX_FRAME_BYTES, frame::decode).await
}

/// `/dev/nvidia0` and so on, without the driver's own files such as `/dev/nvidiactl`.
fn device_files() -> Vec<Name> {
    let mut devices = Vec::new();
    for entry in std::fs::read_dir("/dev").into_iter().flatten().flatten() {
        if let Some(name) = entry.file_name().to_str()
            && name.strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u32>().is_ok())
        {
            devices.push(format!("/dev/{name}").into());
        }
    }
    devices.sort();
    devices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_or_driver_is_an_error_only_beside_a_device() {
        for listing in [|| Listing::NoLibrary, || Listing::NoDriver] {
            assert_eq!(Discovery::new(listing(), Vec::new()).error, None);
            let found = Discovery::new(listing(), vec!["/dev/nvidia0".into()]);
            assert!(found.error.is_some());
            assert_eq!((found.unlisted, found.retry_after), (vec!["/dev/nvidia0".into()], Some(RETRY_INTERVAL)));
        }
    }
}
