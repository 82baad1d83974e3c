//! `gyre agent`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use gyre_agent::{Agent, Departure, DiskBudget, Handle};
use gyre_api::FarmApi;
use gyre_core::queue::Queue;
use parking_lot::Mutex;

use crate::connection::Server;
use crate::daemon::{self, LogArgs};
use crate::failure::{Exit, Failure, Result};
use crate::home::Home;
use crate::session::Limits;
use crate::{interrupt, item_user};

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Join {
    /// The queue to take items from. It is created if need be
    #[arg(long, env = "GYRE_AGENT_QUEUE")]
    queue: Queue,
    /// Items to run at once [default: this machine's cores]
    #[arg(long, env = "GYRE_AGENT_SLOTS", value_parser = clap::value_parser!(u32).range(1..=i64::from(gyre_api::agent::MAX_SLOTS)))]
    slots: Option<u32>,
    /// Unique in the farm [default: the machine's name and a suffix]
    #[arg(long)]
    name: Option<String>,
    /// Run items as this user, away from the agent's token and files. Takes root
    #[arg(long)]
    user: Option<String>,
    /// Holds the token, in place of GYRE_TOKEN
    #[arg(long, env = "GYRE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A shell command that reboots this machine when an item asks for that
    #[arg(long, value_name = "COMMAND")]
    reboot_command: Option<String>,
    /// If the agent is still alive this long after the reboot command, it joins again
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    reboot_wait: u32,
    /// Leave after this long without work
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    leave_when_idle: Option<u32>,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    limits: Limits,
    /// The most files that are kept of one item's uploads and dumps
    #[arg(long, value_name = "COUNT", default_value_t = gyre_blobs::TakeLimits::default().max_files)]
    upload_files: usize,
    /// With less room on the disk, the agent empties its cache and then takes no work
    #[arg(long, env = "GYRE_MIN_FREE", value_name = "SIZE", default_value = "1GiB")]
    min_free: ByteSize,
}

impl Join {
    pub fn run(self, json: bool) -> Result {
        // SAFETY: no thread has been started yet.
        let [token, admin_token] =
            [c"GYRE_TOKEN", c"GYRE_ADMIN_TOKEN"].map(|name| unsafe { daemon::take_secret(name) });
        let from_file = self.token_file.as_deref().map(read_token).transpose()?;
        let secrets = [&from_file, &token, &admin_token].into_iter().flatten().cloned().collect();
        let server = Server::from_environment().ok_or_else(|| {
            Failure::bad_input("an agent needs a server")
                .help("set GYRE_SERVER to the address of a `gyre server`")
        })?;
        let token = from_file.or(token).ok_or_else(|| {
            Failure::bad_input("an agent needs a token")
                .help("make one with `gyre token create NAME --role agent`, and give it in --token-file or GYRE_TOKEN")
        })?;
        let farm = Arc::new(Server { token: Some(token), ..server }.client()?);

        let home = Home::open()?;
        let mut options = gyre_agent::Options {
            name: self.name.clone(),
            secrets,
            disk: Some(DiskBudget {
                cache_bytes: self.limits.cache_limit.as_u64(),
                min_free_bytes: self.min_free.as_u64(),
            }),
            leave_when_idle: self.leave_when_idle.map(|seconds| Duration::from_secs(seconds.into())),
            may_reboot: self.reboot_command.is_some(),
            ..self.limits.agent_options(home.agents(), self.queue.as_str(), self.slots)
        };
        options.upload_limits.max_files = self.upload_files;
        if let Some(user) = &self.user {
            item_user::prepare(user, &home, self.token_file.as_deref(), &mut options)?;
        }
        self.log.start(json);
        self.work(&options, farm, &home)?;
        Ok(Exit::Passed)
    }

    fn work(&self, options: &gyre_agent::Options, farm: Arc<dyn FarmApi>, home: &Home) -> Result<()> {
        let current = Arc::new(Mutex::new(None::<Handle>));
        let signals = [
            (Handle::drain as fn(&Handle), "finishing what is running; another signal stops it"),
            (Handle::abort, "stopping what is running"),
        ];
        interrupt::answer_with(signals.map(|(act, message)| {
            let current = current.clone();
            Box::new(move || {
                tracing::info!("{message}");
                current.lock().iter().for_each(act);
            }) as _
        }));
        loop {
            // Under the lock, a signal either is seen here or finds the new agent.
            let mut handle = current.lock();
            if interrupt::happened() {
                return Ok(());
            }
            let agent = Agent::start(options.clone(), farm.clone(), home.agent_cache()?)?;
            *handle = Some(agent.handle());
            drop(handle);
            match (agent.join()?, &self.reboot_command) {
                (Departure::Reboot, Some(command)) => self.reboot(command),
                _ => return Ok(()),
            }
        }
    }

    fn reboot(&self, command: &str) {
        tracing::info!("an item asked for a reboot");
        match shell(command).stdin(Stdio::null()).stdout(std::io::stderr()).status() {
            Ok(status) if status.success() => {}
            Ok(status) => return tracing::error!(%status, "the reboot command failed"),
            Err(error) => return tracing::error!(%error, "cannot run the reboot command"),
        }
        let begun = Instant::now();
        while begun.elapsed().as_secs() < self.reboot_wait.into() && !interrupt::happened() {
            std::thread::sleep(SIGNAL_CHECK);
        }
    }
}

#[cfg(unix)]
fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

#[cfg(windows)]
fn shell(line: &str) -> Command {
    let mut command = Command::new("cmd");
    std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/d /s /c \"{line}\""));
    command
}

fn read_token(path: &Path) -> Result<String> {
    match gyre_plan::read_text(path)?.trim() {
        "" => Err(Failure::bad_input(format!("the token file {} is empty", path.display()))),
        token => Ok(token.to_owned()),
    }
}
