//! Listing NVIDIA devices. NVML is loaded at run time, so the same binary serves hosts without the driver.
//!
//! This runs in a process of its own: NVML can hang or crash, and after an upgrade of the driver it must be loaded anew.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use model::exec::Gpu;
use serde::{Deserialize, Serialize};

type Status = c_uint;
type Device = *mut c_void;

/// `NVML_DEVICE_UUID_V2_BUFFER_SIZE`
const UUID_BYTES: usize = 96;

const ERROR_DRIVER_NOT_LOADED: Status = 9;

/// What NVML had to say.
#[derive(Debug, Serialize, Deserialize)]
pub enum Listing {
    NoLibrary,
    NoDriver,
    /// With the first error, if not all could be listed.
    Listed {
        gpus: Vec<Gpu>,
        error: Option<String>,
    },
}

/// Writes a [`Listing`] to standard output.
pub fn run() -> io::Result<()> {
    // The library prints some of its complaints.
    let mut answer = std::fs::File::from(nix::unistd::dup(io::stdout())?);
    nix::unistd::dup2_stdout(io::stderr())?;
    // SAFETY: loading runs the initialisers of the driver's own library, which have no preconditions.
    let listing = match unsafe { Library::new("libnvidia-ml.so.1") } {
        // NVML may leave threads behind, so its code must stay.
        Ok(library) => list(&std::mem::ManuallyDrop::new(library)).unwrap_or_else(|error| {
            if error.downcast_ref::<Failed>().is_some_and(|failed| failed.status == ERROR_DRIVER_NOT_LOADED) {
                return Listing::NoDriver;
            }
            Listing::Listed { gpus: Vec::new(), error: Some(format!("{error:#}")) }
        }),
        Err(_) => Listing::NoLibrary,
    };
    answer.write_all(&wire::frame::to_vec(&listing)?)
}

#[derive(Debug, thiserror::Error)]
#[error("{function} returned NVML error {status}")]
struct Failed {
    function: &'static str,
    status: Status,
}

/// Calls a function of NVML, given with the types of its arguments in nvml.h.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        // SAFETY: the types are those of the function, and each pointer is a live place or a handle that NVML gave.
        unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> Status>($name.as_bytes()).map(|it| it($($argument),*)) }
            .context($name)
            .and_then(|status| succeeded($name, status))
    };
}

fn succeeded(function: &'static str, status: Status) -> Result<()> {
    ensure!(status == 0, Failed { function, status });
    Ok(())
}

/// One device that is broken does not cost the host its others.
fn list(library: &Library) -> Result<Listing> {
    call!(library, "nvmlInit_v2")?;
    let mut count = 0;
    call!(library, "nvmlDeviceGetCount_v2", &raw mut count => *mut c_uint)?;
    let mut gpus = Vec::new();
    let mut first_error = None;
    for number in 0..count {
        match describe(library, number) {
            Ok(gpu) => gpus.push(gpu),
            Err(error) => _ = first_error.get_or_insert(format!("GPU {number}: {error:#}")),
        }
    }
    let _ = call!(library, "nvmlShutdown");
    Ok(Listing::Listed { gpus, error: first_error })
}

fn describe(library: &Library, number: c_uint) -> Result<Gpu> {
    let mut device: Device = std::ptr::null_mut();
    let mut minor: c_uint = 0;
    let mut uuid = [0u8; UUID_BYTES];
    call!(library, "nvmlDeviceGetHandleByIndex_v2", number => c_uint, &raw mut device => *mut Device)?;
    call!(library, "nvmlDeviceGetMinorNumber", device => Device, &raw mut minor => *mut c_uint)?;
    let buffer = uuid.as_mut_ptr().cast();
    let size = UUID_BYTES as c_uint;
    call!(library, "nvmlDeviceGetUUID", device => Device, buffer => *mut c_char, size => c_uint)?;
    let uuid = CStr::from_bytes_until_nul(&uuid)?.to_str()?.into();
    Ok(Gpu { number, uuid, device: format!("/dev/nvidia{minor}").into() })
}
