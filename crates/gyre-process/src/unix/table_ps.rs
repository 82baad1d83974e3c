//! The process table where there is no Linux `/proc`, from `ps`.

use std::{
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
};

use crate::process::Process;

pub(super) fn read() -> Vec<Process> {
    let columns = ["pid=", "ppid=", "pgid=", "state=", "args="].into_iter().flat_map(|column| ["-o", column]);
    let ps = Command::new("/bin/ps").args(["-A", "-ww"]).args(columns).stdout(Stdio::piped()).spawn();
    let Ok(ps) = ps else { return Vec::new() };
    let ps_pid = ps.id();
    let output = ps.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).lines().filter_map(entry).filter(|entry| entry.pid != ps_pid).collect()
}

fn entry(line: &str) -> Option<Process> {
    let mut fields = line.split_whitespace();
    let mut number = || fields.next()?.parse::<libc::pid_t>().ok();
    let (pid, mut parent, group) = (number()?, number()?, number()?);
    let state = fields.next()?.to_owned();
    let words: Vec<_> = fields.collect();
    let own_pid = process::id().cast_signed();
    // SAFETY: these touch no memory.
    let (session, own_session, own_group) = unsafe { (libc::getsid(pid), libc::getsid(0), libc::getpgrp()) };
    // Orphans go to init here, but stay in the warden's session unless they start their own.
    // SAFETY: touches no memory.
    if session == own_session && group != own_group && unsafe { libc::getsid(parent) } != own_session {
        parent = own_pid;
    }
    let name = Path::new(words.first()?).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_zombie = state.starts_with('Z');
    let (pid, parent) = (pid.cast_unsigned(), parent.cast_unsigned());
    Some(Process { pid, parent, group, is_zombie, depth: 0, name, command_line: words.join(" "), state })
}

pub(super) fn with_details(process: Process) -> Process {
    process
}

pub(crate) fn describe_threads(_pid: u32) -> String {
    String::new()
}

/// The process's program, and then the other files that it has mapped, if the machine has `lsof`.
pub(crate) fn loaded_files(pid: u32) -> Vec<PathBuf> {
    let mut lsof = Command::new("lsof");
    lsof.env("PATH", "/usr/sbin:/usr/bin:/usr/local/sbin");
    lsof.args(["-b", "-w", "-a", "-d", "txt", "-Fn", "-p", &pid.to_string()]);
    let output = lsof.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output)
        .lines()
        .filter_map(|line| line.strip_prefix('n'))
        .map(PathBuf::from)
        .collect()
}
