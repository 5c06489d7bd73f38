//! Parts for the scripts to cast: `$ACT NAME ARGUMENTS`. Each ends by itself within a few minutes.
#![allow(unsafe_code, reason = "these programs fork and map memory, as the programs that they stand for do")]

use std::fs::File;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use heddle_contain::{Options, Supervisor};

use crate::rig::eventually;

const LIFETIME: Duration = Duration::from_secs(300);
/// Long enough for a keeper that measures twice a second to look three times.
const SEVERAL_CHECKS: Duration = Duration::from_millis(1500);

pub fn play_if_asked() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if let ["act", act @ ..] = arguments.as_slice() {
        play(act);
        std::process::exit(0);
    }
}

fn play(act: &[&str]) {
    let number = |text: &str| text.parse::<usize>().expect("a number");
    match *act {
        ["hold", megabytes] => rest_with(touch(number(megabytes))),
        ["reserve", megabytes] => rest_with(map(number(megabytes), None)),
        ["share", megabytes, copies] => {
            let memory = touch(number(megabytes));
            let _is_child = (1..number(copies)).any(|_| fork_is_child());
            rest_with(memory);
        }
        ["hold-in-thread", megabytes] => hold_in_thread(number(megabytes)),
        ["fork-briefly", megabytes] => fork_briefly(number(megabytes)),
        ["map-file", megabytes] => map_file(number(megabytes)),
        ["burn", milliseconds] => burn(number(milliseconds)),
        ["hop"] => hop(),
        ["await", file] => eventually(file, || File::open(file).ok().map(drop)),
        ["new-session", ref rest @ ..] => {
            rustix::process::setsid().expect("a new session");
            panic!("{}", Command::new(rest[0]).args(&rest[1..]).exec());
        }
        ["new-group", ref rest @ ..] => panic!("{}", Command::new(rest[0]).args(&rest[1..]).process_group(0).exec()),
        ["supervise", backend, launch] => {
            let supervisor = Supervisor::new(&Options { backend: backend.parse().ok(), cgroup: None });
            let launch = serde_json::from_str(launch).expect("a launch");
            let mut family = supervisor.expect("a supervisor").start(&launch).expect("a family");
            println!("started");
            family.wait();
        }
        _ => panic!("no such act: {act:?}"),
    }
}

fn touch(megabytes: usize) -> Vec<u8> {
    black_box(vec![1; megabytes << 20])
}

fn rest_with<Held>(held: Held) {
    println!("ready");
    sleep(LIFETIME);
    black_box(held);
}

fn fork_is_child() -> bool {
    // SAFETY: the acts that fork have one thread.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "cannot fork");
    pid == 0
}

fn map(megabytes: usize, file: Option<&File>) -> &'static [u8] {
    let (flags, descriptor) = file.map_or((libc::MAP_ANON, -1), |file| (0, file.as_raw_fd()));
    let length = megabytes << 20;
    // SAFETY: the mapping is new, is never unmapped, and nothing writes to it.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ, flags | libc::MAP_PRIVATE, descriptor, 0);
        assert_ne!(start, libc::MAP_FAILED);
        std::slice::from_raw_parts(start.cast(), length)
    }
}

/// Fills the page cache from a file that is all holes, so that no disk is kept busy.
fn map_file(megabytes: usize) {
    let file = File::create_new("large").expect("a new file");
    file.set_len((megabytes as u64) << 20).expect("a large file");
    black_box(map(megabytes, Some(&file)).iter().step_by(4096).fold(0, |all, byte| all | byte));
    sleep(SEVERAL_CHECKS);
    rest_with(());
}

/// A second thread holds half of the memory and starts a child that holds the rest. On Linux the first thread exits,
/// which makes the process look like a zombie with no memory.
fn hold_in_thread(megabytes: usize) {
    let holder = std::thread::spawn(move || {
        let memory = touch(megabytes / 2);
        let program = std::env::args().next().expect("this program");
        let _ = Command::new(program).args(["act", "hold", &(megabytes / 2).to_string()]).status();
        black_box(memory);
    });
    #[cfg(target_os = "linux")]
    if std::env::var_os("FIRST_THREAD_EXITS").is_some() {
        // SAFETY: the other thread borrows nothing from this one.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    holder.join().expect("the thread ends");
}

/// Starts a program in the two ways that a JVM can, but lingers where a JVM would execute it at once.
fn fork_briefly(megabytes: usize) {
    extern "C" fn linger(_: *mut libc::c_void) -> libc::c_int {
        sleep(SEVERAL_CHECKS * 2 / 3);
        // SAFETY: this call has no preconditions.
        unsafe { libc::_exit(0) }
    }
    let heap = touch(megabytes);
    let reap = || rustix::process::wait(rustix::process::WaitOptions::empty()).expect("a child");
    if fork_is_child() {
        linger(std::ptr::null_mut());
    }
    reap();
    #[cfg(target_os = "linux")]
    {
        let mut stack = vec![0_u128; 8192];
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread is suspended while the child runs, on a stack of its own.
        unsafe { libc::clone(linger, stack.as_mut_ptr_range().end.cast(), flags, std::ptr::null_mut()) };
        reap();
    }
    black_box(heap);
}

fn burn(milliseconds: usize) {
    let used = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call fills in the value that it is given.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    while used() < Duration::from_millis(milliseconds as u64) {
        black_box((0..10_000_u64).map(black_box).sum::<u64>());
    }
}

/// Ignores SIGTERM and keeps changing its pid and session. It is never more than two processes.
fn hop() {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
    println!("ready");
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(60) && fork_is_child() {
        rustix::process::setsid().expect("a new session");
        sleep(Duration::from_millis(2));
    }
}
