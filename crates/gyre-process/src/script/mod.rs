//! A command with its pre and post commands, turned into something that a shell runs.
//!
//! The script reports its progress in a status file: a line `began` just before the command, and a line
//! with the command's exit code just before the post commands.

mod cmd;
mod posix;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{Ending, User, failed_to, replace_file};

const STATUS_FILE: &str = "status";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shell {
    /// `/bin/sh`
    Posix,
    /// `cmd.exe`
    Cmd,
}

impl Shell {
    /// The shell of this machine.
    pub const NATIVE: Self = if cfg!(windows) { Self::Cmd } else { Self::Posix };
}

/// Each pre or post command is one or more lines, and a construct such as `if` may span several of them.
#[derive(Clone, Copy, Debug)]
pub struct Script<'a> {
    pub shell: Shell,
    pub pre: &'a [&'a str],
    pub command: &'a str,
    pub post: &'a [&'a str],
}

/// A script that is ready to start.
#[derive(Debug)]
pub struct PreparedScript<'a> {
    /// The shell and its arguments.
    pub argv: Vec<OsString>,
    script: Script<'a>,
    folder: Folder<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Conclusion {
    /// How the command itself ended.
    pub ending: Ending,
    /// Set if the shell ended before the post commands: run this too, in the same way, and ignore its code.
    pub post_argv: Option<Vec<OsString>>,
}

#[derive(Debug)]
struct Folder<'a> {
    path: &'a Path,
    seen_as: &'a Path,
    owner: Option<&'a User>,
}

impl Folder<'_> {
    fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.path.join(name);
        let mut file = replace_file(&path)?;
        self.owner.map_or(Ok(()), |owner| owner.give(&file))?;
        file.write_all(content).map_err(failed_to("write", &path))
    }
}

impl<'a> Script<'a> {
    /// Why no shell could run this script, if none could.
    pub fn problem(&self) -> Option<String> {
        let mut parts = self.pre.iter().chain([&self.command]).chain(self.post);
        if parts.clone().any(|part| part.contains('\0')) {
            return Some("the command contains a NUL character".to_owned());
        }
        match self.shell {
            Shell::Posix => None,
            Shell::Cmd => parts.find_map(|part| cmd::problem(part)),
        }
    }

    /// Writes the files that the script needs, if any, into `folder`, and gives them to `owner`.
    /// `seen_as` is the absolute path of that folder for the shell, which differs in a container.
    pub fn prepare(
        &self,
        folder: &'a Path,
        seen_as: &'a Path,
        owner: Option<&'a User>,
    ) -> io::Result<PreparedScript<'a>> {
        let folder = Folder { path: folder, seen_as, owner };
        if self.reports_status() {
            folder.write(STATUS_FILE, b"")?;
        }
        let argv = match self.shell {
            Shell::Posix => posix::prepare(self, &folder)?,
            Shell::Cmd => cmd::prepare(self, &folder)?,
        };
        Ok(PreparedScript { argv, script: *self, folder })
    }

    fn reports_status(&self) -> bool {
        !(self.pre.is_empty() && self.post.is_empty())
    }
}

impl PreparedScript<'_> {
    /// Works out how the command ended, given how the shell did.
    pub fn conclude(&self, shell_ending: Ending) -> io::Result<Conclusion> {
        let settled = |ending| Ok(Conclusion { ending, post_argv: None });
        let shell_code = match shell_ending {
            Ending::Exited(code) if self.script.reports_status() => code,
            Ending::Signalled(signal) if self.script.reports_status() => 128 + signal,
            other => return settled(other),
        };
        let status = self.read_status()?;
        let mut lines = status.split_whitespace();
        if lines.next() != Some("began") {
            return settled(Ending::NotStarted(format!(
                "a pre command ended the shell, with code {shell_code}, before the command ran"
            )));
        }
        if let Some(code) = lines.next().and_then(|line| line.parse().ok()) {
            return settled(Ending::Exited(code));
        }
        if self.script.post.is_empty() {
            return settled(shell_ending);
        }
        let post_argv = match self.script.shell {
            Shell::Posix => posix::prepare_post(&self.script, shell_code, &self.folder)?,
            Shell::Cmd => cmd::prepare_post(&self.script, shell_code, &self.folder)?,
        };
        Ok(Conclusion { ending: shell_ending, post_argv: Some(post_argv) })
    }

    fn read_status(&self) -> io::Result<String> {
        let path = self.folder.path.join(STATUS_FILE);
        let mut status = String::new();
        File::open(&path)
            .and_then(|file| file.take(64).read_to_string(&mut status))
            .map_err(failed_to("read", &path))?;
        Ok(status)
    }
}
