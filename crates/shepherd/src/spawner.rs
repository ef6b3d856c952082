//! The spawner forks shepherds for the execd, which is too large, and has too many threads, to fork cheaply itself.

use std::io::{self, Read};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use wire::frame;

use crate::job_environment::Environments;
use crate::protocol::Setup;
use crate::{serve, sys};

/// Reads a [`Setup`] from standard input, then the number of each shepherd to start, until the execd is gone.
pub fn run(environments: Environments) -> anyhow::Result<()> {
    sys::close_descriptors_but(&[]);
    // A session of its own keeps a Ctrl-C at the execd's terminal from the jobs.
    let _ = nix::unistd::setsid();
    let _ = nix::sys::prctl::set_name(c"spawner");
    std::env::set_current_dir("/")?;
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    // Jobs must not inherit what was ignored, and the kernel reaps the shepherds.
    for signal in Signal::iterator() {
        sys::set_ignored(signal, matches!(signal, Signal::SIGCHLD | Signal::SIGPIPE));
    }

    let setup: Setup = frame::read(&mut io::stdin(), frame::MAX_FRAME_BYTES)?;
    setrlimit(Resource::RLIMIT_NOFILE, setup.descriptor_limit, getrlimit(Resource::RLIMIT_NOFILE)?.1)?;
    let _held = setup.hierarchy.hold();
    if let Err(error) = setup.hierarchy.leave_execd_cgroups() {
        log_error("spawner: jobs will not outlive the execd's cgroup", &error);
    }
    // The answer is remembered. In a virtual machine, asking would cost each shepherd a trip to the hypervisor.
    #[cfg(target_arch = "x86_64")]
    let _ = std::arch::is_x86_feature_detected!("avx2");
    let mut number = [0; 4];
    while io::stdin().read_exact(&mut number).is_ok() {
        match sys::fork() {
            Ok(Some(_)) => {}
            Ok(None) => match serve::run(&setup, environments, u32::from_le_bytes(number)) {
                Ok(()) => sys::exit(0),
                Err(error) => {
                    log_error("shepherd", &error);
                    sys::exit(1)
                }
            },
            Err(error) => log_error("spawner: cannot fork", &error),
        }
    }
    Ok(())
}

fn log_error(who: &str, error: &io::Error) {
    let line = format!("{who}: {}\n", model::text::one_line(&error.to_string()));
    let _ = io::Write::write_all(&mut io::stderr(), line.as_bytes());
}
