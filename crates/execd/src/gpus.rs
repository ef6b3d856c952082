//! Finding NVIDIA devices. NVML is loaded at run time, so the same binary serves hosts without the driver.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_uint, c_void};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use model::exec::Gpu;

type Status = c_uint;
type Device = *mut c_void;

/// `NVML_DEVICE_UUID_V2_BUFFER_SIZE`
const UUID_BYTES: usize = 96;

/// A driver that is broken costs the host its GPUs, not its other slots.
pub fn discover() -> Vec<Gpu> {
    // SAFETY: loading runs the initialisers of the driver's own library, which have no preconditions.
    let Ok(library) = (unsafe { Library::new("libnvidia-ml.so.1") }) else { return Vec::new() };
    let gpus = list(&library).inspect_err(|error| tracing::warn!("cannot list the GPUs: {error:#}"));
    // NVML may leave threads behind, so its code must stay.
    std::mem::forget(library);
    gpus.unwrap_or_default()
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

fn succeeded(function: &str, status: Status) -> Result<()> {
    ensure!(status == 0, "{function} returned NVML error {status}");
    Ok(())
}

fn list(library: &Library) -> Result<Vec<Gpu>> {
    call!(library, "nvmlInit_v2")?;
    let mut count = 0;
    let counted = call!(library, "nvmlDeviceGetCount_v2", &raw mut count => *mut c_uint);
    let usable = |number| describe(library, number).inspect_err(|error| tracing::warn!("GPU {number}: {error:#}")).ok();
    let gpus = counted.map(|()| (0..count).filter_map(usable).collect());
    let _ = call!(library, "nvmlShutdown");
    gpus
}

fn describe(library: &Library, number: c_uint) -> Result<Gpu> {
    let (mut device, mut minor, mut uuid): (Device, c_uint, _) = (std::ptr::null_mut(), 0, [0u8; UUID_BYTES]);
    call!(library, "nvmlDeviceGetHandleByIndex_v2", number => c_uint, &raw mut device => *mut Device)?;
    call!(library, "nvmlDeviceGetMinorNumber", device => Device, &raw mut minor => *mut c_uint)?;
    let (buffer, size) = (uuid.as_mut_ptr().cast(), UUID_BYTES as c_uint);
    call!(library, "nvmlDeviceGetUUID", device => Device, buffer => *mut c_char, size => c_uint)?;
    let uuid = CStr::from_bytes_until_nul(&uuid)?.to_str()?.into();
    Ok(Gpu { number, uuid, device: format!("/dev/nvidia{minor}").into() })
}
