//! The course of one run, which is the same on every platform.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::Path,
    time::{Duration, Instant},
};

use crate::{CappedLog, Ending, Exit, Program, Run, User, process::Process};

/// How long processes get to end by themselves after the command has, such as a `tee` with output to flush.
pub(crate) const LEFTOVER_GRACE: Duration = Duration::from_millis(25);
/// How long to keep killing. Only a process that is stuck in the kernel lasts as long.
pub(crate) const KILL_PATIENCE: Duration = Duration::from_secs(10);
const MAX_LEFTOVERS_NAMED: usize = 20;

pub(crate) trait Supervisor {
    fn log(&mut self) -> &mut CappedLog;

    fn base_env(&self) -> &[(OsString, OsString)];

    /// Runs `argv` until it and all that it started are gone, adding to `killed` those that had to be killed.
    fn supervise(
        &mut self,
        argv: &[OsString],
        run: &Run,
        started: Instant,
        killed: &mut Vec<Process>,
    ) -> io::Result<Ending>;
}

pub(crate) fn execute(
    supervisor: &mut impl Supervisor,
    run: &Run,
    scratch: &Path,
    user: Option<&User>,
) -> io::Result<Exit> {
    let started = Instant::now();
    supervisor.log().restart()?;
    let mut killed = Vec::new();
    let mut supervise = |argv: &[OsString]| supervisor.supervise(argv, run, started, &mut killed);
    let ending = match (problem(run), run.program) {
        (Some(problem), _) => Ok(Ending::NotStarted(problem)),
        (None, Program::Argv(argv)) => supervise(&argv.iter().map(OsString::from).collect::<Vec<_>>()),
        (None, Program::Script(script)) => script.prepare(scratch, scratch, user).and_then(|prepared| {
            let conclusion = prepared.conclude(supervise(&prepared.argv)?)?;
            Ok(match conclusion.post_argv.as_deref().map(supervise).transpose()? {
                Some(interruption @ (Ending::TimedOut | Ending::Cancelled)) => interruption,
                _ => conclusion.ending,
            })
        }),
    };
    if let Ok(Ending::NotStarted(reason)) = &ending {
        supervisor.log().note(reason);
    }
    let log = supervisor.log().complete();
    let mut leftovers: Vec<_> = killed
        .iter()
        .take(MAX_LEFTOVERS_NAMED)
        .map(|process| process.concealing(supervisor.base_env()).label())
        .collect();
    if killed.len() > leftovers.len() {
        leftovers.push(format!("and {} more", killed.len() - leftovers.len()));
    }
    Ok(Exit {
        ending: ending?,
        elapsed: started.elapsed(),
        leftovers,
        log_bytes: log.bytes,
        log_cut: log.cut,
        small_log: log.small,
        log_error: log.error,
    })
}

fn problem(run: &Run) -> Option<String> {
    let has_nul = |text: &OsStr| text.as_encoded_bytes().contains(&0);
    for (name, value) in run.env {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Some(format!("{name:?} cannot be the name of an environment variable"));
        }
        if has_nul(value) {
            return Some(format!("the environment variable {name} contains a NUL character"));
        }
    }
    match run.program {
        Program::Script(script) => script.problem(),
        Program::Argv([]) => Some("the command names no program".to_owned()),
        Program::Argv(argv) => {
            argv.iter().any(|word| has_nul(word)).then(|| "an argument contains a NUL character".to_owned())
        }
    }
}
