//! A real server and real agents, on loopback.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gyre_api::fleet::{AgentState, AgentStatus, QueueSettings};
use gyre_api::{Client, ClientOptions, FarmApi};
use rustix::process::{Pid, Signal, kill_process};
use uuid::Uuid;

use crate::project::QUEUE;
use crate::rig::{Rig, SLOTS, tail};

const PATIENCE: Duration = Duration::from_secs(30);

static TOKEN: LazyLock<String> = LazyLock::new(|| Uuid::new_v4().to_string());

/// A process that is stopped when this is dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    /// `name` is that of its data folder.
    pub fn start(rig: &Rig, name: &str, command: &mut Command) -> Result<Self> {
        let log = rig.path(format!("{name}.log"));
        let file = File::create(&log)?;
        // Out of an interrupt's reach, so that an interrupted `gyre run` can still cancel its job.
        command.process_group(0);
        let child =
            command.env("GYRE_HOME", rig.path(name)).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { child, log })
    }

    fn wait_until<T>(&mut self, what: &str, found: impl Fn(&Self) -> Result<Option<T>>) -> Result<T> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE && self.child.try_wait()?.is_none() {
            if let Some(found) = found(self)? {
                return Ok(found);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        bail!("gave up waiting until {what}\n{}", tail(&self.log))
    }

    pub fn peak_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the process has ended")?.trim().parse::<f64>()? * 1024.0)
    }
}

impl Drop for Daemon {
    /// Asks first, so that an agent removes its mounts.
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.wait_until("it ends", |_| Ok(None::<()>));
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

pub struct Server {
    pub client: Client,
    pub process: Daemon,
}

impl Server {
    /// With one queue, and no agent.
    pub fn start(rig: &Rig, name: &str) -> Result<Self> {
        Self::start_with(rig, name, &[])
    }

    pub fn start_with(rig: &Rig, name: &str, flags: &[&str]) -> Result<Self> {
        let mut command = rig.gyre(&["server", "--listen", "127.0.0.1:0"]);
        command.args(flags);
        let mut process = Daemon::start(rig, name, command.env("GYRE_ADMIN_TOKEN", &*TOKEN))?;
        let url = process.wait_until("the server listens", |process| {
            let log = fs::read_to_string(&process.log)?;
            let url = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            Ok(url.map(|(url, _)| url.to_owned()))
        })?;
        let client = Client::new(&url, Some(TOKEN.clone()), ClientOptions::default())?;
        client.put_queue(&QueueSettings { name: QUEUE.to_owned(), ..QueueSettings::default() })?;
        Ok(Self { client, process })
    }

    /// A client with a connection of its own.
    pub fn connect(&self) -> Result<Client> {
        Ok(Client::new(self.client.url(), Some(TOKEN.clone()), ClientOptions::default())?)
    }

    /// Returns once the agent has joined. Its data folder is `agent`.
    pub fn add_agent(&self, rig: &Rig, url: &str) -> Result<Daemon> {
        let started_at = gyre_api::now();
        let mut command = rig.gyre(&["agent", "--queue", QUEUE, "--slots", &SLOTS.to_string()]);
        let mut agent = Daemon::start(rig, "agent", command.envs(reach(url)))?;
        let has_joined =
            |agent: &AgentStatus| agent.state == AgentState::Ready && agent.seen_at >= started_at;
        agent.wait_until("the agent joins", |_| Ok(self.client.agents()?.into_iter().find(has_joined)))?;
        Ok(agent)
    }
}

/// The variables that reach a server at `url`, which is its own or a relay's.
pub fn reach(url: &str) -> [(&'static str, String); 2] {
    [("GYRE_SERVER", url.to_owned()), ("GYRE_TOKEN", TOKEN.clone())]
}
