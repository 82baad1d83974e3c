//! One container, from its creation to its removal. Its first process is `scripts/keeper`, run as root;
//! commands join it as the image's user.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::engine::{Attachment, Engine, Frame, escaped};
use super::image::Image;
use super::view::{KEEPER, LAUNCHER, WORK};
use crate::fault::Fault;

const LABEL: &str = "gyre.agent";
const SHELL: &str = "/bin/sh";
const MAX_COMPLAINT_BYTES: usize = 1000;
const EXIT_CODE_CHECK: Duration = Duration::from_millis(10);

pub(super) struct Container {
    keeper: Attachment,
    made: Made,
    user: String,
    variables: Vec<String>,
}

/// Removes the container when dropped.
struct Made {
    engine: Engine,
    id: String,
}

impl Container {
    /// `owner` names the agent, for [`remove_all`].
    pub fn start(
        engine: &Engine,
        owner: &str,
        image: &Image,
        mounts: &[Value],
        variables: Vec<String>,
    ) -> Result<Self, Fault> {
        let settings = json!({
            "Image": image.id,
            "Entrypoint": [SHELL, KEEPER],
            "Cmd": [image.user, if is_root() { "root" } else { "not-root" }],
            "User": "0:0",
            "WorkingDir": "/",
            "OpenStdin": true,
            "StdinOnce": true,
            "Healthcheck": {"Test": ["NONE"]},
            "Labels": {LABEL: owner},
            "HostConfig": {
                "AutoRemove": true,
                "Init": false,
                "Mounts": mounts,
                "LogConfig": {"Type": "none"},
                // Debuggers and .NET's createdump need the first. Device files would outlast the container.
                "CapAdd": ["SYS_PTRACE"],
                "CapDrop": ["MKNOD"],
            },
        });
        let failed = |error: io::Error| {
            let name = &image.name;
            if error.to_string().contains(SHELL) || error.to_string().contains("exec user process") {
                Fault::User(format!("the image {name} has no {SHELL} that runs on this machine: {error}"))
            } else {
                Fault::Machine(format!("cannot start a container of {name}: {error}"))
            }
        };
        let start = || {
            let made = Made {
                engine: engine.clone(),
                id: id_in(&engine.call("POST /containers/create", &settings)?)?,
            };
            let attach = format!("POST /containers/{}/attach?stream=1&stdin=1&stdout=1&stderr=1", made.id);
            let keeper = Attachment::new(engine.connect_to(&attach, &Value::Null)?)?;
            engine.call(&format!("POST /containers/{}/start", made.id), &Value::Null)?;
            Ok(Self { keeper, made, user: image.user.clone(), variables })
        };
        let container: Self = start().map_err(failed)?;
        container.hear("ready").map_err(|error| match error.to_string() {
            // The shell ran, so the trouble is with the agent's folders.
            complaint if complaint.contains(KEEPER) => Fault::Machine(format!(
                "the container engine cannot show the agent's folders to a container: {complaint}"
            )),
            _ => failed(error),
        })?;
        Ok(container)
    }

    pub fn engine(&self) -> &Engine {
        &self.made.engine
    }

    /// Sets a command up, and gives its id. It starts with [`Self::connect_to`].
    pub fn add_command(&self, argv: &[OsString], has_input: bool, has_terminal: bool) -> io::Result<String> {
        let settings = json!({
            "Cmd": argv.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>(),
            "User": self.user,
            "Env": self.variables,
            "WorkingDir": WORK,
            "AttachStdin": has_input,
            "AttachStdout": true,
            "AttachStderr": true,
            "Tty": has_terminal,
        });
        id_in(&self.engine().call(&format!("POST /containers/{}/exec", self.made.id), &settings)?)
    }

    pub fn connect_to(
        &self,
        command: &str,
        has_terminal: bool,
    ) -> io::Result<io::BufReader<socket2::Socket>> {
        self.engine().connect_to(&format!("POST /exec/{command}/start"), &json!({"Tty": has_terminal}))
    }

    /// For a command whose output has ended.
    pub fn exit_code(&self, command: &str) -> io::Result<i32> {
        let deadline = Instant::now() + self.engine().patience;
        while Instant::now() < deadline {
            let state = self.engine().call(&format!("GET /exec/{command}/json"), &Value::Null)?;
            if let Some(code) = state["ExitCode"].as_i64().filter(|_| state["Running"] == false) {
                return Ok(code as i32);
            }
            std::thread::sleep(EXIT_CODE_CHECK);
        }
        Err(io::Error::other("the container engine lost touch with the command"))
    }

    /// The id on the machine and the command line of each of the item's processes.
    pub fn processes(&self) -> io::Result<Vec<String>> {
        let table = self.engine().call(&format!("GET /containers/{}/top", self.made.id), &Value::Null)?;
        let id_column =
            table["Titles"].as_array().and_then(|titles| titles.iter().position(|title| title == "PID"));
        let rows = table["Processes"].as_array().into_iter().flatten().filter_map(|row| {
            let (id, command) = (row[id_column?].as_str()?, row.as_array()?.last()?.as_str()?);
            let is_the_items = ![KEEPER, LAUNCHER, "<defunct>"].iter().any(|sign| command.contains(sign));
            is_the_items.then(|| format!("{id} {command}"))
        });
        Ok(rows.collect())
    }

    /// Sends a signal, such as `TERM`, to all of the item's processes.
    pub fn signal(&self, name: &str) -> io::Result<()> {
        // If this fails, the keeper is gone, which hearing reports.
        let _ = (&self.keeper.input).write_all(format!("{name}\n").as_bytes());
        self.hear("sent")
    }

    /// Kills what is left and hands the files over. Fails if something else has ended the container.
    pub fn finish(self) -> io::Result<()> {
        let _ = self.keeper.input.shutdown(Shutdown::Write);
        self.hear("done")
    }

    /// Waits for the keeper to say `word`.
    fn hear(&self, word: &str) -> io::Result<()> {
        let deadline = Instant::now() + self.engine().patience;
        let (mut said, mut complaint) = (Vec::new(), Vec::new());
        while !said.trim_ascii_end().ends_with(word.as_bytes()) {
            match self.keeper.frames.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Frame::Stdout(bytes)) => said.extend(bytes),
                Ok(Frame::Stderr(bytes)) => complaint.extend(bytes),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(self.engine().trouble(ErrorKind::TimedOut.into()));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    let words = [b"the container ended too soon. ", &said[..], &complaint].concat();
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        String::from_utf8_lossy(words.trim_ascii_end()),
                    ));
                }
            }
            for words in [&mut said, &mut complaint] {
                words.drain(..words.len().saturating_sub(MAX_COMPLAINT_BYTES));
            }
        }
        Ok(())
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.engine, &self.id) {
            tracing::warn!(%error, id = self.id, "cannot remove a container");
        }
    }
}

/// Removes the containers that an earlier agent in the same folder left.
pub(super) fn remove_all(engine: &Engine, owner: &str) -> io::Result<()> {
    let filters = json!({"label": [format!("{LABEL}={owner}")]}).to_string();
    let found =
        engine.call(&format!("GET /containers/json?all=1&filters={}", escaped(&filters)), &Value::Null)?;
    for container in found.as_array().into_iter().flatten() {
        drop(Made { engine: engine.clone(), id: id_in(container)? });
    }
    Ok(())
}

fn remove(engine: &Engine, id: &str) -> io::Result<()> {
    let removed = match engine.call(&format!("DELETE /containers/{id}?force=1&v=1"), &Value::Null) {
        // The engine has begun by itself.
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            engine.call(&format!("POST /containers/{id}/wait?condition=removed"), &Value::Null)
        }
        other => other,
    };
    removed.err().filter(|error| error.kind() != ErrorKind::NotFound).map_or(Ok(()), Err)
}

fn id_in(answer: &Value) -> io::Result<String> {
    answer["Id"]
        .as_str()
        .map(str::to_owned)
        .ok_or_else(|| io::Error::other("the container engine gave no id"))
}

fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}
