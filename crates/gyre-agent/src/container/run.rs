//! Watching a command in a container: its log, its time limit, and what it leaves running.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use gyre_process::{CappedLog, Ending, PreparedScript};

use super::engine::{Attachment, Frame};
use super::instance::Container;
use super::view::{self, LAUNCHER};
use crate::executor::Launch;
use crate::fault::Fault;

const TIMEOUT_GRACE: Duration = Duration::from_millis(1500);
const CANCEL_GRACE: Duration = Duration::from_millis(250);
/// How long processes get to end by themselves after the command has, such as a `tee` with output to flush.
const LEFTOVER_GRACE: Duration = Duration::from_millis(25);
const STOP_CHECK: Duration = Duration::from_millis(50);
const MAX_PROCESSES_IN_LOG: usize = 40;
const MAX_LABEL_BYTES: usize = 300;
/// Of the launcher's reports, and of what the engine says if it cannot start the launcher.
const MAX_REPORT_BYTES: usize = 2000;
/// What the engine says when no machine could start the command.
const USERS_MISTAKES: [&str; 3] = ["unable to find user", "unable to find group", "argument list too long"];

pub(super) struct Watch<'a> {
    pub container: &'a Container,
    pub launch: &'a Launch<'a>,
    pub log: &'a mut CappedLog,
    pub started: Instant,
    pub leftovers: Vec<String>,
}

/// What has come from `scripts/launcher`.
struct Output {
    attachment: Attachment,
    first_words: Vec<u8>,
    reports: String,
    is_over: bool,
}

impl Output {
    /// Takes the next piece, if one comes before `until`.
    fn take(&mut self, log: &mut CappedLog, until: Instant) -> io::Result<()> {
        match self.attachment.frames.recv_timeout(until.saturating_duration_since(Instant::now())) {
            Ok(Frame::Stdout(bytes)) => {
                self.first_words.extend(bytes.iter().take(MAX_REPORT_BYTES - self.first_words.len()));
                log.write_all(&bytes)?;
            }
            Ok(Frame::Stderr(bytes)) if self.reports.len() < MAX_REPORT_BYTES => {
                self.reports += &String::from_utf8_lossy(&bytes);
            }
            Ok(Frame::Stderr(_)) | Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => self.is_over = true,
        }
        Ok(())
    }

    fn take_for(&mut self, log: &mut CappedLog, span: Duration) -> io::Result<()> {
        let until = Instant::now() + span;
        while !self.is_over && Instant::now() < until {
            self.take(log, until)?;
        }
        Ok(())
    }

    /// The command's exit code, and whether other processes were running then.
    fn end(&self) -> Option<(i32, bool)> {
        let (code, rest) = self.reports.split_once("ended ")?.1.split_once(' ')?;
        Some((code.parse().ok()?, rest.split_once('\n')?.0 != "0"))
    }
}

impl Watch<'_> {
    /// Runs a script whose files are in `folder`, and its post commands if it did not get to them.
    pub fn run(&mut self, script: &PreparedScript<'_>, folder: &Path) -> Result<Ending, Fault> {
        let conclusion = script.conclude(self.supervise(&script.argv)?)?;
        view::open_up(folder)?;
        Ok(match conclusion.post_argv.map(|argv| self.supervise(&argv)).transpose()? {
            Some(interruption @ (Ending::TimedOut | Ending::Cancelled)) => interruption,
            _ => conclusion.ending,
        })
    }

    /// Runs `argv` until it and all that it started are gone.
    fn supervise(&mut self, argv: &[OsString]) -> Result<Ending, Fault> {
        let (container, task) = (self.container, self.launch.task);
        let timeout = gyre_api::seconds(task.assignment.item.timeout_seconds);
        let command =
            container.add_command(&[&["/bin/sh".into(), LAUNCHER.into()], argv].concat(), false, false)?;
        let attachment = Attachment::new(container.connect_to(&command, false)?)?;
        let mut output =
            Output { attachment, first_words: Vec::new(), reports: String::new(), is_over: false };
        let (ending, has_company) = loop {
            if let Some((code, has_company)) = output.end() {
                break (Ending::Exited(code), has_company);
            } else if output.is_over && !output.reports.contains("began") {
                return not_started(&output);
            } else if output.is_over {
                // The command has killed the launcher.
                let code = container.exit_code(&command)?;
                if code == 0 {
                    return Err(Fault::Machine("the container engine lost the command's output".to_owned()));
                }
                break (Ending::Exited(code), true);
            } else if task.control.is_stopped() {
                self.ask_to_end(&mut output, CANCEL_GRACE)?;
                break (Ending::Cancelled, true);
            } else if self.started.elapsed() >= timeout {
                self.record_hang(timeout);
                self.ask_to_end(&mut output, TIMEOUT_GRACE)?;
                break (Ending::TimedOut, true);
            }
            output.take(self.log, Instant::now() + STOP_CHECK)?;
        };
        if has_company {
            if matches!(ending, Ending::Exited(_)) {
                output.take_for(self.log, LEFTOVER_GRACE)?;
                self.leftovers
                    .extend(container.processes().iter().flatten().map(|process| label(process).to_owned()));
            }
            container.signal("KILL")?;
        }
        output.take_for(self.log, container.engine().patience)?;
        if !output.is_over {
            return Err(container.engine().trouble(io::ErrorKind::TimedOut.into()).into());
        }
        Ok(ending)
    }

    fn ask_to_end(&mut self, output: &mut Output, grace: Duration) -> io::Result<()> {
        self.container.signal("TERM")?;
        output.take_for(self.log, grace)
    }

    fn record_hang(&mut self, timeout: Duration) {
        let processes =
            self.container.processes().unwrap_or_else(|error| vec![format!("(cannot list them: {error})")]);
        let mut lines = vec![format!("timed out after {timeout:?}. These processes were running:")];
        lines.extend(
            processes.iter().take(MAX_PROCESSES_IN_LOG).map(|process| format!("  {}", label(process))),
        );
        if let more @ 1.. = processes.len().saturating_sub(MAX_PROCESSES_IN_LOG) {
            lines.push(format!("  and {more} more"));
        }
        let folder = self.launch.evidence_dir;
        let kept = std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(folder.join("processes.txt"), processes.join("\n") + "\n"));
        lines.extend(kept.err().map(|error| format!("No evidence was kept: {error}")));
        self.log.note(&lines.join("\n"));
    }
}

fn label(process: &str) -> &str {
    &process[..process.floor_char_boundary(MAX_LABEL_BYTES)]
}

fn not_started(output: &Output) -> Result<Ending, Fault> {
    let words = String::from_utf8_lossy(&output.first_words) + output.reports.as_str();
    let reason = format!("the command did not start in its container: {}", words.trim());
    if USERS_MISTAKES.iter().any(|sign| reason.contains(sign)) {
        Ok(Ending::NotStarted(reason))
    } else {
        Err(Fault::Machine(reason))
    }
}
