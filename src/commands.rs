//! `gridmill-commands`: the dialects' commands without the daemons, which start in less time. It is optional.

// Rust's own `main` reads /proc/self/maps and maps a stack, only to report a stack overflow in words.
#![no_main]

mod dialects;
mod invocation;

use std::ffi::c_int;
use std::io::{stderr, stdin, stdout};
use std::os::fd::{AsFd, IntoRawFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::stat::Mode;

#[expect(unsafe_code)]
// SAFETY: with `no_main`, nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    // SAFETY: ignoring a signal installs no handler.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    // A standard stream that is closed must not be taken by a socket.
    for stream in [stdin().as_fd(), stdout().as_fd(), stderr().as_fd()] {
        if fcntl(stream, FcntlArg::F_GETFD).is_err() {
            let _ = open("/dev/null", OFlag::O_RDWR, Mode::empty()).map(IntoRawFd::into_raw_fd);
        }
    }
    invocation::run(|_, _| anyhow::bail!("this program is run by a cell's links, such as qsub; see \"gridmill env\""))
        .into()
}
