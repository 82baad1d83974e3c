//! The process table on Linux. A process may vanish at any moment, so whatever cannot be read is left out.

use std::{
    fs::{self, File},
    io::Read,
    path::PathBuf,
};

use crate::process::Process;

const MAX_COMMAND_LINE_BYTES: u64 = 16 << 10;
const MAX_THREADS_DESCRIBED: usize = 200;

pub(super) fn read() -> Vec<Process> {
    numbered("/proc").filter_map(entry).collect()
}

fn entry(pid: u32) -> Option<Process> {
    let stat = text(&format!("/proc/{pid}/stat"), 1024);
    // The name is in parentheses, and may contain them.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = rest.split_whitespace();
    let state = match fields.next()? {
        "R" => "running",
        "S" | "I" => "sleeping",
        "D" => "blocked",
        "T" | "t" => "stopped",
        _ => "ended",
    };
    let parent = fields.next()?.parse().ok()?;
    let group = fields.next()?.parse().ok()?;
    // A process whose first thread has ended looks like a zombie while the others run on.
    let threads: u32 = fields.nth(14)?.parse().ok()?;
    let is_zombie = state == "ended" && threads <= 1;
    Some(Process {
        pid,
        parent,
        group,
        is_zombie,
        name: name.into(),
        state: state.into(),
        ..Process::default()
    })
}

/// Adds what is too slow to read for every process on the machine.
pub(super) fn with_details(mut process: Process) -> Process {
    let folder = format!("/proc/{}", process.pid);
    let command_line = text(&format!("{folder}/cmdline"), MAX_COMMAND_LINE_BYTES);
    process.command_line = command_line.trim_end_matches('\0').replace('\0', " ");
    process.state += &wait_channel(&folder);
    process
}

/// Each thread's name and wait channel, and for root its kernel stack.
pub(crate) fn describe_threads(pid: u32) -> String {
    let mut description = String::new();
    for thread in numbered(&format!("/proc/{pid}/task")).take(MAX_THREADS_DESCRIBED) {
        let folder = format!("/proc/{pid}/task/{thread}");
        let name = text(&format!("{folder}/comm"), 64);
        description += &format!("  thread {thread} ({}){}\n", name.trim_end(), wait_channel(&folder));
        for frame in text(&format!("{folder}/stack"), 8 << 10).lines() {
            description += &format!("    {}\n", frame.trim_start_matches("[<0>] "));
        }
    }
    description
}

/// The process's program, and then the other files that it has mapped.
pub(crate) fn loaded_files(pid: u32) -> Vec<PathBuf> {
    let maps = text(&format!("/proc/{pid}/maps"), 16 << 20);
    let mapped = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let mut files: Vec<_> = fs::read_link(format!("/proc/{pid}/exe")).into_iter().chain(mapped).collect();
    files.dedup();
    files
}

fn wait_channel(folder: &str) -> String {
    match text(&format!("{folder}/wchan"), 128).as_str() {
        "" | "0" => String::new(),
        channel => format!(" in {channel}"),
    }
}

fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn text(path: &str, limit: u64) -> String {
    let mut bytes = Vec::with_capacity(1024);
    let _ = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}
