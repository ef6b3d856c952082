//! Finding the host's GPUs, and trying again while some cannot be listed, or when devices appear.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use model::exec::{DeviceAccess, Gpu, HostFacts};
use model::units::GPU;
use model::{Name, NameValue};
use shepherd::devices::gpu_device_files;
use tokio::process::{Child, Command};
use wire::frame;

use crate::nvml::Listing;

/// How long the host's other slots wait for the first answer.
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// Without persistence mode, the driver takes seconds to bring up each device.
const TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// For a host that has the library and no sign of a GPU, as all do that share an image with GPU hosts.
const IDLE_RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// How often /dev is read.
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// The outcome of one try.
#[derive(Clone, Debug, PartialEq)]
pub struct Discovery {
    gpus: Vec<Gpu>,
    error: Option<Name>,
    /// The files of GPUs in /dev.
    devices: Vec<Name>,
    /// Nothing if only a change in /dev is a reason to try again.
    retry_after: Option<Duration>,
}

impl Discovery {
    fn new(listing: Listing, devices: Vec<Name>, has_card: bool) -> Self {
        let mut retry_after = None;
        let (gpus, error) = match listing {
            Listing::Listed { gpus, error } => (gpus, error),
            Listing::NoLibrary if devices.is_empty() => (Vec::new(), None),
            Listing::NoLibrary => (Vec::new(), Some("libnvidia-ml.so.1 cannot be loaded".into())),
            Listing::NoDriver if devices.is_empty() && !has_card => {
                retry_after = Some(IDLE_RETRY_INTERVAL);
                (Vec::new(), None)
            }
            Listing::NoDriver => (Vec::new(), Some("NVIDIA's driver is not loaded".into())),
        };
        if error.is_some() {
            retry_after = Some(RETRY_INTERVAL);
        }
        Self { gpus, error: error.map(Name::from), devices, retry_after }
    }

    fn failed(why: String) -> Self {
        Self::new(Listing::Listed { gpus: Vec::new(), error: Some(why) }, gpu_device_files(), false)
    }

    /// Until it is time to try again, or the driver has added or removed a device.
    async fn wait_until_outdated(&self) {
        let started = Instant::now();
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            if self.retry_after.is_some_and(|pause| started.elapsed() >= pause) || gpu_device_files() != self.devices {
                return;
            }
        }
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
        facts.unlisted_gpus = self.devices;
        facts.unlisted_gpus.retain(|device| self.gpus.iter().all(|gpu| gpu.device != *device));
        facts.gpus = self.gpus;
        facts.gpu_error = self.error;
    }
}

/// Returns what is known after a short wait. Each later change goes to `on_change`.
pub async fn start_discovery(on_change: impl Fn(Discovery) + Send + 'static) -> Discovery {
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
            on_change(latest.clone());
        }
        loop {
            latest.wait_until_outdated().await;
            let discovery = discover().await;
            if discovery != latest {
                latest = discovery;
                on_change(latest.clone());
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
        Ok(Ok(listing)) => Discovery::new(listing, gpu_device_files(), has_nvidia_card()),
        Ok(Err(_)) => Discovery::failed("the process that asks NVML ended without an answer".into()),
        Err(_) => Discovery::failed(format!("NVML did not answer within {} s", TIMEOUT.as_secs())),
    }
}

async fn read_listing(child: &mut Child) -> io::Result<Listing> {
    let mut output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    frame::receive(&mut output, frame::MAX_FRAME_BYTES, frame::decode).await
}

/// Whether the PCI bus has a display controller of NVIDIA's, which it lists without any driver.
fn has_nvidia_card() -> bool {
    let mut devices = std::fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    devices.any(|device| {
        let read = |file| std::fs::read_to_string(device.path().join(file)).unwrap_or_default();
        read("vendor").trim() == "0x10de" && read("class").starts_with("0x03")
    })
}

/// Closes to a step the GPUs that the master did not know of when it made the launch.
pub fn withhold_new_devices(access: &mut DeviceAccess, known: &[Name]) {
    for device in gpu_device_files() {
        let is_granted = access.visible_gpus.as_ref().is_some_and(|granted| granted.contains(&device));
        if !known.contains(&device) && !is_granted {
            access.withheld.push(device);
        }
    }
}

/// The device files of all the GPUs that the facts speak of.
pub fn devices_in(facts: &HostFacts) -> Vec<Name> {
    facts.gpus.iter().map(|gpu| &gpu.device).chain(&facts.unlisted_gpus).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_or_driver_is_an_error_only_beside_a_device_or_a_card() {
        for listing in [|| Listing::NoLibrary, || Listing::NoDriver] {
            assert_eq!(Discovery::new(listing(), Vec::new(), false).error, None);
            let found = Discovery::new(listing(), vec!["/dev/nvidia0".into()], false);
            assert!(found.error.is_some());
            assert_eq!((found.devices, found.retry_after), (vec!["/dev/nvidia0".into()], Some(RETRY_INTERVAL)));
        }
        assert!(Discovery::new(Listing::NoDriver, Vec::new(), true).error.is_some());
    }
}
