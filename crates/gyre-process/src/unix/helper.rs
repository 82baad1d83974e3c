//! The life of the guard and helper processes.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    os::fd::{AsFd, AsRawFd, RawFd},
    process,
};

use super::{
    check, signals,
    supervisor::UnixSupervisor,
    tree,
    wire::{self, HELPER_FLAG, Reply, Request, Setup},
};
use crate::session;

/// Call this first in `main`, before any thread starts. In a process that a [`Warden`](crate::Warden)
/// started as its helper it never returns; in any other it returns at once.
pub fn warden_entry() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != HELPER_FLAG) {
        return;
    }
    if let Err(error) = split() {
        eprintln!("gyre: a warden failed: {error}");
        process::exit(1);
    }
    process::exit(0)
}

fn split() -> io::Result<()> {
    signals::take_control();
    close_inherited_descriptors();
    // SAFETY: takes no arguments. A session of our own keeps the terminal's signals away from commands.
    check(unsafe { libc::setsid() })?;
    adopt_orphans()?;
    // SAFETY: this process has a single thread.
    match check(unsafe { libc::fork() })? {
        0 => serve(),
        helper => guard(helper),
    }
}

fn guard(helper: libc::pid_t) -> io::Result<()> {
    let mut status = 0;
    // SAFETY: `status` is valid for writing, and the helper's id is ours until we reap it.
    unsafe {
        while check(libc::waitpid(helper, &mut status, libc::WUNTRACED))? == helper
            && libc::WIFSTOPPED(status)
        {
            libc::kill(helper, libc::SIGCONT);
        }
    }
    if status != 0 {
        tree::kill_all();
    }
    Ok(())
}

fn serve() -> io::Result<()> {
    adopt_orphans()?;
    let mut requests = BufReader::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
    let replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for standard in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
        // SAFETY: both are open, and nothing here uses standard input or output.
        check(unsafe { libc::dup2(null.as_raw_fd(), standard) })?;
    }
    // From here on, a broken pipe means that the agent is gone, which is how every helper ends.
    let Ok(setup) = wire::receive::<Setup>(&mut requests) else { return Ok(()) };
    let mut supervisor = match UnixSupervisor::new(&setup, requests) {
        Ok(supervisor) => supervisor,
        Err(error) => return wire::send(&replies, &Reply { exit: Err(error.to_string()), reusable: false }),
    };
    while let Ok(request) = wire::receive(&mut supervisor.requests) {
        let Request::Run(run) = request else { continue };
        let exit = run
            .lend(|run| session::execute(&mut supervisor, run, setup.scratch.as_ref(), setup.user.as_ref()));
        let reply =
            Reply { exit: exit.map_err(|error| error.to_string()), reusable: !supervisor.has_survivors };
        if wire::send(&replies, &reply).is_err() {
            break;
        }
    }
    Ok(())
}

/// Closes what the agent's own parent left open, such as a jobserver's pipe, so that commands do not get it.
fn close_inherited_descriptors() {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: `main` has only just begun, so nothing owns these. The listing's own is closed already.
        unsafe { libc::close(descriptor) };
    }
}

/// Makes this process the parent of every descendant that loses its own, so that none can slip away.
fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    // SAFETY: the name is a C string, and the other option takes a flag.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"gyre-warden".as_ptr());
        check(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong))?;
    }
    Ok(())
}
