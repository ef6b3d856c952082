//! Starting a program without copying the shepherd's memory, which costs several times as much as all the rest.
//!
//! The child shares that memory until it calls exec, so it may do nothing but the system calls listed beforehand. Unlike
//! vfork, it cannot keep the shepherd waiting on a file system that hangs.

use std::arch::asm;
use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const STACK_BYTES: usize = 32 << 10;
const PATIENCE: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };

// The child's states. The child leaves the first only for exec, and the parent only to give it up, so never both.
const PREPARING: u32 = 0;
const EXECUTING: u32 = 1;
const FAILED: u32 = 2;
const ABANDONED: u32 = 3;

type Call = (libc::c_long, [usize; 4]);

#[derive(Default)]
pub struct Errand {
    calls: Vec<Call>,
    /// The first that succeeds does not return.
    execs: Vec<Call>,
    /// What the calls point to. It lies on the heap, where moving the errand leaves it.
    data: Vec<Vec<u8>>,
    descriptors: Vec<OwnedFd>,
    state: AtomicU32,
    /// The kernel clears it once the child has let go of this memory.
    sharing: AtomicU32,
}

impl Errand {
    fn keep(&mut self, bytes: impl Into<Vec<u8>>) -> usize {
        let bytes = bytes.into();
        let address = bytes.as_ptr() as usize;
        self.data.push(bytes);
        address
    }

    fn call<const N: usize>(&mut self, number: libc::c_long, given: [usize; N]) {
        self.calls.push((number, std::array::from_fn(|at| given.get(at).copied().unwrap_or(0))));
    }

    pub fn write(&mut self, file: OwnedFd, bytes: &[u8]) {
        let arguments = [file.as_raw_fd() as usize, self.keep(bytes), bytes.len()];
        self.descriptors.push(file);
        self.call(libc::SYS_write, arguments);
    }

    pub fn start_session(&mut self) {
        self.call(libc::SYS_setsid, []);
    }

    pub fn set_umask(&mut self, mask: u32) {
        self.call(libc::SYS_umask, [mask as usize]);
    }

    pub fn assume(&mut self, uid: u32, gid: u32, groups: impl ExactSizeIterator<Item = u32>) {
        let arguments = [groups.len(), self.keep(groups.flat_map(u32::to_ne_bytes).collect::<Vec<_>>())];
        self.call(libc::SYS_setgroups, arguments);
        self.call(libc::SYS_setgid, [gid as usize]);
        self.call(libc::SYS_setuid, [uid as usize]);
    }

    pub fn change_directory(&mut self, path: &CStr) {
        let path = self.keep(path.to_bytes_with_nul());
        self.call(libc::SYS_chdir, [path]);
    }

    /// A new descriptor is the lowest that is free, and all below a standard stream are open.
    pub fn open_stream(&mut self, stream: usize, path: &CStr, flags: libc::c_int) {
        let path = self.keep(path.to_bytes_with_nul());
        self.call(libc::SYS_close, [stream]);
        self.call(libc::SYS_openat, [libc::AT_FDCWD as usize, path, flags as usize, 0o666]);
    }

    pub fn merge_stderr(&mut self) {
        self.call(libc::SYS_dup3, [1, 2, 0]);
    }

    /// No signal is blocked, and SIGPIPE acts as it does by default. To the kernel, both are all zeroes.
    pub fn reset_signals(&mut self) {
        let zeroes = self.keep([0; 32]);
        self.call(libc::SYS_rt_sigaction, [libc::SIGPIPE as usize, zeroes, 0, 8]);
        self.call(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, zeroes, 0, 8]);
    }

    pub fn set_limit(&mut self, resource: usize, soft: u64, hard: u64) {
        let limits = self.keep([soft, hard].map(u64::to_ne_bytes).concat());
        self.call(libc::SYS_prlimit64, [0, resource, limits, 0]);
    }

    pub fn execute(&mut self, places: Vec<CString>, words: Vec<CString>, environment: Vec<CString>) {
        let [words, environment] = [words, environment].map(|strings| {
            let pointers = strings.into_iter().map(|string| self.keep(string.into_bytes_with_nul())).chain([0]);
            let pointers: Vec<u8> = pointers.flat_map(usize::to_ne_bytes).collect();
            self.keep(pointers)
        });
        for place in places {
            let place = self.keep(place.into_bytes_with_nul());
            self.execs.push((libc::SYS_execve, [place, words, environment, 0]));
        }
    }

    /// Nothing if the program was not started, for whatever reason, and never will be.
    pub fn run(mut self, cgroup: Option<BorrowedFd>) -> Option<Pid> {
        let _open = std::mem::take(&mut self.descriptors);
        let (errand, mut stack) = (Box::new(self), Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>()));
        errand.sharing.store(1, SeqCst);
        let child = errand.clone_into(cgroup, &mut stack)?;
        while errand.sharing.load(SeqCst) != 0 {
            // SAFETY: the word and the time are alive for the whole call.
            let waited =
                unsafe { libc::syscall(libc::SYS_futex, errand.sharing.as_ptr(), libc::FUTEX_WAIT, 1, &PATIENCE) };
            if Errno::result(waited) == Err(Errno::ETIMEDOUT) {
                let state = errand.state.compare_exchange(PREPARING, ABANDONED, SeqCst, SeqCst);
                // The child may yet wake, and read them.
                std::mem::forget((errand, stack));
                return (state == Err(EXECUTING))
                    .then_some(child)
                    .or_else(|| kill(child, Signal::SIGKILL).ok().and(None));
            }
        }
        if errand.state.load(SeqCst) == FAILED {
            let _ = nix::sys::wait::waitpid(child, None);
            return None;
        }
        Some(child)
    }

    fn clone_into(&self, cgroup: Option<BorrowedFd>, stack: &mut [MaybeUninit<u128>]) -> Option<Pid> {
        let mut arguments = super::clone_arguments(cgroup);
        arguments[0] |= (libc::CLONE_VM | libc::CLONE_CHILD_CLEARTID) as u64;
        (arguments[2], arguments[5], arguments[6]) =
            (self.sharing.as_ptr() as u64, stack.as_mut_ptr() as u64, size_of_val(stack) as u64);
        let result: isize;
        // SAFETY: the child goes on with the given stack, and calls a function that never returns. `run` keeps that
        // stack and the errand for as long as the child can touch them.
        unsafe {
            asm!(
                "syscall", "test rax, rax", "jnz 2f", "xor ebp, ebp", "mov rdi, r12", "call r13", "ud2", "2:",
                inlateout("rax") libc::SYS_clone3 as isize => result,
                in("rdi") arguments.as_ptr(), in("rsi") size_of_val(&arguments),
                in("r12") self, in("r13") child as extern "C" fn(&Self) -> !,
                lateout("rcx") _, lateout("r11") _,
            );
        }
        (result > 0).then(|| Pid::from_raw(result as i32))
    }
}

/// It allocates nothing, and leaves `errno` alone: both are the parent's.
extern "C" fn child(errand: &Errand) -> ! {
    let perform = |&(number, [a, b, c, d]): &Call| {
        let result: isize;
        // SAFETY: each address in a call is of the errand's own data, which the kernel only reads.
        unsafe {
            asm!(
                "syscall", inlateout("rax") number as isize => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
                lateout("rcx") _, lateout("r11") _, options(nostack),
            );
        }
        result >= 0
    };
    if errand.calls.iter().all(perform) && errand.state.compare_exchange(PREPARING, EXECUTING, SeqCst, SeqCst).is_ok() {
        errand.execs.iter().any(perform);
    }
    errand.state.store(FAILED, SeqCst);
    loop {
        perform(&(libc::SYS_exit, [crate::spawn::NOT_STARTED as usize, 0, 0, 0]));
    }
}
