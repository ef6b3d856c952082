//! The quick way to start an ordinary job. Whatever it cannot do, or fails at, is left to a forked child, which also
//! finds out and says why.

use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::resource::getrlimit;
use nix::unistd::{Pid, Uid};

use crate::environment::Output;
use crate::spawn::{Image, Process, Work};
use crate::sys::errand::Errand;

/// `unified` is the v2 cgroup that it is to be born in.
pub fn start(process: &Process, unified: Option<BorrowedFd>) -> Option<Pid> {
    let Process { runner: None, attachment: None, nice: 0, processors: None, cgroup: Some(cgroup), .. } = process
    else {
        return None;
    };
    let (Work::Run(line, variables), owner, streams) = (&process.work, process.owner, &process.streams) else {
        return None;
    };
    let (mut errand, text) = (Errand::default(), |path: &Path| CString::new(path.as_os_str().as_bytes()).ok());
    cgroup.entrances(true).try_for_each(|entrance| entrance.map(|file| errand.write(file.into(), b"0"))).ok()?;
    errand.start_session();
    if Uid::current().is_root() {
        errand.assume(owner.uid.as_raw(), owner.gid.as_raw(), owner.groups.iter().map(|group| group.as_raw()));
    }
    errand.change_directory(&text(&process.directory)?);
    process.umask.into_iter().for_each(|mask| errand.set_umask(mask));
    let mut open_output = |stream, output: &Output| {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND | if output.replace { libc::O_TRUNC } else { 0 };
        text(&output.path).map(|path| errand.open_stream(stream, &path, flags))
    };
    open_output(1, &streams.stdout)?;
    match &streams.stderr {
        Some(stderr) => open_output(2, stderr)?,
        None => errand.merge_stderr(),
    }
    errand.open_stream(0, &text(&streams.stdin)?, libc::O_RDONLY);
    errand.reset_signals();
    for &(resource, soft, hard) in &process.rlimits {
        let inherited = getrlimit(resource).ok().filter(|&(_, most)| hard <= most)?;
        if inherited != (soft, hard) {
            errand.set_limit(resource as usize, soft, hard);
        }
    }
    let paths = [&streams.stdin, &streams.stdout.path, &streams.stderr.as_ref().unwrap_or(&streams.stdout).path];
    let Image { places, words, environment } =
        Image::new(line, variables, process.names_streams.then_some(paths)).ok()?;
    errand.execute(places, words, environment);
    errand.run(unified)
}
