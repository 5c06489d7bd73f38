//! The system calls that have no safe wrapper. All of this crate's `unsafe` code is here.
#![allow(unsafe_code, reason = "forking, signal handlers and changing a process's identity have no safe form")]

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, Timespec};

use crate::Account;

/// Real-time signals end here on Linux; other systems have fewer.
pub(crate) const LAST_SIGNAL: i32 = if cfg!(target_os = "linux") { 64 } else { 31 };

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Proof that the process has one thread, and will start no other. It makes forking safe.
#[derive(Clone, Copy)]
pub(crate) struct SingleThreaded(());

pub(crate) enum Forked {
    Child,
    Parent { child: u32 },
}

impl Forked {
    fn from_result(result: libc::c_int) -> io::Result<Self> {
        Ok(match check(result)?.cast_unsigned() {
            0 => Self::Child,
            child => Self::Parent { child },
        })
    }
}

impl SingleThreaded {
    /// Only the keepers' entry point calls this, before the program has done anything else.
    pub(crate) fn at_program_start() -> Self {
        Self(())
    }

    pub(crate) fn fork(self) -> io::Result<Forked> {
        // SAFETY: no other thread can hold a lock or leave memory half written.
        Forked::from_result(unsafe { libc::fork() })
    }

    /// Forks straight into a v2 cgroup. Moving there afterwards waits for an RCU grace period, of 10 ms or more.
    #[cfg(target_os = "linux")]
    pub(crate) fn fork_into(self, cgroup: BorrowedFd<'_>) -> io::Result<Forked> {
        use std::os::fd::AsRawFd;
        const CLONE_INTO_CGROUP: u64 = 1 << 33;
        // Linux's `struct clone_args`: flags come first, the exit signal fifth and the cgroup last.
        let mut arguments = [0_u64; 11];
        arguments[0] = CLONE_INTO_CGROUP;
        arguments[4] = libc::SIGCHLD as u64;
        arguments[10] = cgroup.as_raw_fd() as u64;
        // SAFETY: without CLONE_VM this is a fork, and the kernel only reads the arguments.
        let result = unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) };
        Forked::from_result(result as libc::c_int)
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn fork_into(self, _: BorrowedFd<'_>) -> io::Result<Forked> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Closes what the program inherited beyond its standard streams, lest every family inherit it too.
    pub(crate) fn close_inherited_files(self) -> io::Result<()> {
        let numbers = std::fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        for number in numbers.filter(|&number| number > 2).collect::<Vec<i32>>() {
            // SAFETY: the program has opened nothing yet, so no object owns this descriptor.
            unsafe { libc::close(number) };
        }
        Ok(())
    }
}

/// Ends a forked process without running the destructors and exit handlers that it shares with its parent.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: this call has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Sends any signal, real-time ones too. A process that has just gone is no error.
pub(crate) fn signal(pid: u32, signal: i32) {
    if let Ok(pid @ 2..) = i32::try_from(pid) {
        // SAFETY: this call touches no memory.
        unsafe { libc::kill(pid, signal) };
    }
}

/// Sends one signal to processes through their process groups, since a fork under way cannot miss its group's signal.
pub(crate) struct Broadcast {
    signal: i32,
    groups_reached: HashSet<libc::pid_t>,
}

impl Broadcast {
    pub(crate) fn of(signal: i32) -> Self {
        Self { signal, groups_reached: HashSet::new() }
    }

    pub(crate) fn reach(&mut self, pid: u32) {
        // SAFETY: these calls touch no memory.
        let (group, own_group) = unsafe { (libc::getpgid(pid.cast_signed()), libc::getpgrp()) };
        let has_own_group = group > 1 && group != own_group;
        if has_own_group && self.groups_reached.insert(group) {
            // SAFETY: this call touches no memory.
            unsafe { libc::kill(-group, self.signal) };
        }
        // The process may be changing its group. These signals do no harm if they come twice.
        if !has_own_group || matches!(self.signal, libc::SIGKILL | libc::SIGSTOP | libc::SIGCONT) {
            signal(pid, self.signal);
        }
    }

    pub(crate) fn reach_all<'a>(&mut self, pids: impl IntoIterator<Item = &'a u32>) {
        pids.into_iter().for_each(|&pid| self.reach(pid));
    }
}

/// Signals that a keeper ignores. Whoever sends them to every process still gets the command's true status.
const IGNORED: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGPIPE];

/// Drops the signal mask and dispositions that the program inherited, and ignores [`IGNORED`].
pub(crate) fn set_keeper_signals() {
    // SAFETY: the set is initialised before use, and the dispositions run no code of ours.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
        for signal in 1..=LAST_SIGNAL {
            libc::signal(signal, if IGNORED.contains(&signal) { libc::SIG_IGN } else { libc::SIG_DFL });
        }
    }
}

/// Undoes [`set_keeper_signals`], since a program inherits ignored signals.
pub(crate) fn set_default_signals() {
    for signal in IGNORED {
        // SAFETY: the default disposition runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// An allocator may have turned transparent huge pages off for its own sake, which every descendant would inherit.
pub(crate) fn allow_huge_pages() {
    // It fails only on a kernel that has no such switch.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
}

static CHILD_BELL: AtomicI32 = AtomicI32::new(-1);

extern "C" fn ring_child_bell(_: libc::c_int) {
    // SAFETY: the descriptor stays open for as long as it is stored here.
    let bell = unsafe { BorrowedFd::borrow_raw(CHILD_BELL.load(Ordering::Relaxed)) };
    // A full socket has already rung. On Linux this call bypasses libc, and so leaves errno alone.
    let _ = rustix::io::write(bell, &[0]);
}

/// Becomes readable when a child of this process ends.
pub(crate) struct ChildBell(UnixStream);

impl ChildBell {
    /// Replaces the bell that was inherited through a fork, if any.
    pub(crate) fn install(_: SingleThreaded) -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let inherited = CHILD_BELL.swap(writer.into_raw_fd(), Ordering::Relaxed);
        // SAFETY: only the static owned `inherited`; all zeroes is a valid `sigaction`; the handler only writes.
        unsafe {
            libc::close(inherited);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ring_child_bell as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESTART | libc::SA_NOCLDSTOP;
            check(libc::sigaction(libc::SIGCHLD, &raw const action, std::ptr::null_mut()))?;
        }
        Ok(Self(reader))
    }

    pub(crate) fn silence(&self) {
        let _ = (&self.0).read(&mut [0; 512]);
    }
}

impl AsFd for ChildBell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits for an event, the timeout or a signal. Callers look at everything afterwards, so it does not say which.
pub(crate) fn wait_for_any(sources: &mut [PollFd<'_>], timeout: Option<Duration>) {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout.min(Duration::from_secs(86_400))).ok());
    let _ = rustix::event::poll(sources, timeout.as_ref());
}

fn set_groups(account: &Account) -> io::Result<()> {
    let count = account.groups.len();
    #[cfg(not(target_os = "linux"))]
    let count = count as libc::c_int;
    // SAFETY: the pointer and the count describe one live slice.
    check(unsafe { libc::setgroups(count, account.groups.as_ptr()) }).map(drop)
}

/// Becomes the account for good.
pub(crate) fn become_account(account: &Account) -> io::Result<()> {
    set_groups(account)?;
    // SAFETY: these calls touch no memory.
    unsafe { check(libc::setgid(account.group_id)).and_then(|_| check(libc::setuid(account.user_id))).map(drop) }
}

/// Does some work with only the account's rights. The account's supplementary groups stay, which root does not mind.
pub(crate) fn with_rights_of<T>(account: &Account, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    set_groups(account)?;
    // SAFETY: these calls touch no memory.
    unsafe {
        let (user, group) = (libc::geteuid(), libc::getegid());
        let lowered = check(libc::setegid(account.group_id)).and_then(|_| check(libc::seteuid(account.user_id)));
        let result = lowered.and_then(|_| work());
        let restored = libc::seteuid(user) == 0 && libc::setegid(group) == 0;
        assert!(restored, "a process can always return to its saved user id");
        result
    }
}

/// What the children that this process has reaped used, with theirs.
pub(crate) struct ReapedUse {
    pub(crate) cpu_time: Duration,
    /// The peak of the largest one.
    pub(crate) largest_resident_bytes: u64,
}

pub(crate) fn reaped_use() -> ReapedUse {
    // SAFETY: all zeroes is a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
    ReapedUse {
        cpu_time: duration(usage.ru_utime) + duration(usage.ru_stime),
        largest_resident_bytes: usage.ru_maxrss as u64 * unit,
    }
}

/// The CPU time of all of a process's threads, to the nanosecond and without opening a file.
#[cfg(target_os = "linux")]
pub(crate) fn cpu_clock(pid: u32) -> Option<Duration> {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call fills in the value that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid.cast_signed(), &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Whether two processes have one address space, as between `vfork` and `exec`. `None` if the kernel will not say.
#[cfg(target_os = "linux")]
pub(crate) fn share_address_space(first: u32, second: u32) -> Option<bool> {
    const KCMP_VM: libc::c_long = 1;
    // SAFETY: this call touches no memory.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, first as libc::c_long, second as libc::c_long, KCMP_VM, 0, 0) };
    (order >= 0).then_some(order == 0)
}

/// Makes orphaned descendants children of this process, rather than of init.
pub(crate) fn become_subreaper() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?);
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}

/// Sets the name that `ps` and `top` show, where the system allows it.
pub(crate) fn set_name(name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(name);
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}
