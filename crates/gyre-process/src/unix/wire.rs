//! Messages between the agent and the helper: a length, then postcard.
//! Paths travel as `OsString`, because serde refuses a `PathBuf` that is not UTF-8.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Exit, Program, Run, Script, Shell, User};

/// Changes with the messages, for when the program on disk is no longer the one that is running.
pub(super) const HELPER_FLAG: &str = "--gyre-warden-1";

#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub env: Vec<(OsString, OsString)>,
    pub user: Option<User>,
    pub scratch: OsString,
    pub log: OsString,
    pub log_cap: u64,
    pub evidence_budget: Duration,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Run(OwnedRun),
    /// Applies to the run before it, and means nothing if that has ended.
    Cancel,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub exit: Result<Exit, String>,
    /// False if a process survived, which the helper would go on blaming on later runs.
    pub reusable: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct OwnedRun {
    id: u64,
    program: OwnedProgram,
    cwd: OsString,
    env: Vec<(String, OsString)>,
    timeout: Duration,
    evidence_dir: Option<OsString>,
}

#[derive(Serialize, Deserialize)]
enum OwnedProgram {
    Script { shell: Shell, pre: Vec<String>, command: String, post: Vec<String> },
    Argv(Vec<OsString>),
}

impl OwnedRun {
    pub fn new(run: &Run) -> Self {
        let own = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
        Self {
            id: run.id,
            program: match run.program {
                Program::Script(&Script { shell, pre, command, post }) => {
                    OwnedProgram::Script { shell, pre: own(pre), command: command.into(), post: own(post) }
                }
                Program::Argv(argv) => OwnedProgram::Argv(argv.iter().map(OsString::from).collect()),
            },
            cwd: run.cwd.into(),
            env: run.env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            timeout: run.timeout,
            evidence_dir: run.evidence_dir.map(OsString::from),
        }
    }

    pub fn lend<T>(&self, borrower: impl FnOnce(&Run) -> T) -> T {
        let env: Vec<_> = self.env.iter().map(|(name, value)| (name.as_str(), value.as_os_str())).collect();
        let with = |program: Program| {
            borrower(&Run {
                id: self.id,
                program,
                cwd: self.cwd.as_ref(),
                env: &env,
                timeout: self.timeout,
                evidence_dir: self.evidence_dir.as_ref().map(AsRef::as_ref),
            })
        };
        match &self.program {
            OwnedProgram::Script { shell, pre, command, post } => {
                let [pre, post] =
                    [pre, post].map(|texts| texts.iter().map(String::as_str).collect::<Vec<_>>());
                with(Program::Script(&Script { shell: *shell, pre: &pre, command, post: &post }))
            }
            OwnedProgram::Argv(argv) => {
                with(Program::Argv(&argv.iter().map(AsRef::as_ref).collect::<Vec<_>>()))
            }
        }
    }
}

pub(super) fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = Vec::with_capacity(4096);
    frame.extend([0; 8]);
    let mut frame = postcard::to_extend(message, frame).map_err(io::Error::other)?;
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());
    pipe.write_all(&frame)
}

pub(super) fn receive<T: DeserializeOwned>(mut pipe: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    pipe.read_exact(&mut length)?;
    let mut body = Vec::with_capacity(4096);
    pipe.take(u64::from_le_bytes(length)).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
