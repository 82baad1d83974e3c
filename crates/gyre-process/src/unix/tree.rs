//! Finding and killing all that descends from this process.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{signals, table};
use crate::{
    Ending,
    process::{self, Process},
    session::KILL_PATIENCE,
};

/// Collects children that have ended, and returns whether any child is left.
pub(super) fn reap(mut ended: impl FnMut(libc::pid_t, Ending)) -> bool {
    // Bounded, since a fork storm can supply children as fast as they are reaped.
    for _ in 0..4096 {
        let mut status = 0;
        // SAFETY: `status` is valid for writing.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            -1 => return false,
            0 => break,
            pid if libc::WIFEXITED(status) => ended(pid, Ending::Exited(libc::WEXITSTATUS(status))),
            pid if libc::WIFSIGNALED(status) => ended(pid, Ending::Signalled(libc::WTERMSIG(status))),
            // A child that asked to be traced has stopped.
            _ => {}
        }
    }
    true
}

/// Whether the command's group has members that are not our descendants any more. On Linux, orphans are
/// adopted, so having no children proves that nothing is left.
pub(super) fn has_strays(group: libc::pid_t) -> bool {
    !cfg!(target_os = "linux") && send(-group, 0)
}

/// The living descendants, parents first.
pub(super) fn describe() -> Vec<Process> {
    let living = descendants().into_iter().filter(|entry| !entry.is_zombie);
    living.map(table::with_details).collect()
}

/// Sends each descendant one SIGTERM, and wakes those that are stopped so that they see it.
pub(super) fn ask_to_end() {
    let targets = targets(&descendants());
    for signal in [libc::SIGTERM, libc::SIGCONT] {
        for &target in &targets {
            send(target, signal);
        }
    }
}

/// Kills and reaps every descendant, and returns those that could not be killed.
pub(super) fn kill_all() -> Vec<Process> {
    let started = Instant::now();
    loop {
        let entries = descendants();
        for target in targets(&entries) {
            send(target, libc::SIGKILL);
        }
        // One by one as well, for those that have just changed group, and to learn if we may.
        let (killed, refused): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| send(entry.pid.cast_signed(), libc::SIGKILL));
        let has_children = reap(|_, _| {});
        if !has_children && (cfg!(target_os = "linux") || entries.iter().all(|entry| entry.is_zombie)) {
            return Vec::new();
        }
        // What `sudo` started is beyond us however long we try.
        let is_hopeless = killed.iter().all(|entry| entry.is_zombie)
            && refused.iter().any(|entry| !entry.is_zombie)
            && started.elapsed() > Duration::from_millis(200);
        if is_hopeless || started.elapsed() > KILL_PATIENCE {
            return describe();
        }
        signals::wait([], Duration::from_millis(5));
    }
}

/// Whom to signal. A whole group is signalled at once, so that no member escapes by forking;
/// even a zombie gives away the group in which its children run.
fn targets(entries: &[Process]) -> BTreeSet<libc::pid_t> {
    // SAFETY: takes no arguments.
    let own_group = unsafe { libc::getpgrp() };
    let is_foreign = |group| group > 1 && group != own_group;
    entries
        .iter()
        .map(|entry| if is_foreign(entry.group) { -entry.group } else { entry.pid.cast_signed() })
        .collect()
}

fn descendants() -> Vec<Process> {
    process::descendants(table::read(), std::process::id())
}

fn send(target: libc::pid_t, signal: libc::c_int) -> bool {
    // SAFETY: touches no memory.
    unsafe { libc::kill(target, signal) == 0 }
}
