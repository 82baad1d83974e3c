//! Runs items in Linux containers, through the Docker Engine API. Each execution gets a container of its own.

mod config;
mod engine;
mod image;
mod instance;
mod run;
mod terminal;
mod view;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gyre_blobs::Scratch;
use gyre_core::job::Shell;
use gyre_core::queue::Os;
use gyre_process::{CappedLog, Ending, Exit, Script};
use parking_lot::Mutex;
use serde_json::Value;

use self::engine::Engine;
pub(crate) use self::image::Image;
use self::instance::Container;
use self::run::Watch;
use crate::attempt::Task;
use crate::executor::Launch;
use crate::fault::Fault;

/// How long an agent's start waits for the engine to say what it is.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
/// The same, for an item that needs the engine.
const GREETING_PATIENCE: Duration = Duration::from_secs(15);

/// An agent's use of the machine's engine. Making one costs nothing.
pub(crate) struct Containers {
    agent_dir: PathBuf,
    engine: OnceLock<Engine>,
    /// Whether the tools are in place, and an earlier agent's containers are gone.
    is_set_up: Mutex<bool>,
    pulls: image::Pulls,
}

impl Containers {
    pub fn new(agent_dir: PathBuf) -> Self {
        Self {
            agent_dir,
            engine: OnceLock::new(),
            is_set_up: Mutex::default(),
            pulls: image::Pulls::default(),
        }
    }

    /// The OS of the containers that the agent can run.
    pub fn probe(self: &Arc<Self>) -> Option<Os> {
        self.greet(PROBE_PATIENCE)
            .inspect_err(|reason| tracing::info!(%reason, "cannot run containers"))
            .ok()?;
        let containers = self.clone();
        // A failure will show, and be reported, when an item needs a container.
        let _ = std::thread::Builder::new().spawn(move || containers.set_up());
        Some(Os::Linux)
    }

    /// Makes the image of `task` present, if it has one.
    pub fn image_for(self: &Arc<Self>, task: &Task, deadline: Instant) -> Result<Option<Image>, Fault> {
        let brief = &task.job.brief;
        let Some(name) = brief.queue.image() else { return Ok(None) };
        if brief.setup.shell == Shell::Cmd {
            return Err(Fault::User(format!(
                "{} asks for a Windows container, and Gyre runs only Linux ones",
                brief.queue
            )));
        }
        let (containers, image, job) = (self.clone(), name.to_owned(), brief.id);
        task.control.within(deadline, &format!("asking the container engine for {name}"), move || {
            containers.greet(GREETING_PATIENCE)?;
            containers.set_up()?;
            containers.pulls.ensure(containers.engine(), &image, job, deadline).map(Some)
        })
    }

    pub fn run(&self, launch: &Launch<'_>, image: &Image, script: &Script<'_>) -> Result<Exit, Fault> {
        let begun = Instant::now();
        let mut log = CappedLog::create(&launch.folders.log, launch.site.options.log_cap)?;
        let (ending, leftovers) = match script.problem().or_else(|| problem_with_variables(launch)) {
            Some(problem) => (Ending::NotStarted(problem), Vec::new()),
            None if launch.task.control.is_stopped() => (Ending::Cancelled, Vec::new()),
            None => self.run_script(launch, image, script, &mut log)?,
        };
        if let Ending::NotStarted(reason) = &ending {
            log.note(reason);
        }
        let log = log.finish();
        Ok(Exit {
            ending,
            elapsed: begun.elapsed(),
            leftovers,
            log_bytes: log.bytes,
            log_cut: log.cut,
            small_log: log.small,
            log_error: log.error,
        })
    }

    /// Runs `script` on this process's terminal, and gives its exit code.
    pub fn converse(&self, launch: &Launch<'_>, image: &Image, script: &Script<'_>) -> Result<i32, Fault> {
        CappedLog::create(&launch.folders.log, 0)?;
        let scripts = scripts_folder(launch)?;
        let prepared = script.prepare(scripts.path(), Path::new(view::SCRIPTS), None)?;
        let container = self.start(launch, image, scripts.path())?;
        let code = terminal::converse(&container, &prepared.argv);
        Ok(container.finish().and(code)?)
    }

    fn run_script(
        &self,
        launch: &Launch<'_>,
        image: &Image,
        script: &Script<'_>,
        log: &mut CappedLog,
    ) -> Result<(Ending, Vec<String>), Fault> {
        let scripts = scripts_folder(launch)?;
        let prepared = script.prepare(scripts.path(), Path::new(view::SCRIPTS), None)?;
        let container = self.start(launch, image, scripts.path())?;
        let mut watch =
            Watch { container: &container, launch, log, started: Instant::now(), leftovers: Vec::new() };
        let ending = watch.run(&prepared, scripts.path());
        let leftovers = watch.leftovers;
        // Also after a fault, so that the files come back to the agent.
        let finished = container.finish();
        if finished.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof) {
            // Something killed the container before it could do that, so another does it, if one can start.
            let _ = self.start(launch, image, scripts.path()).map(Container::finish);
        }
        Ok((ending?, finished.map(|()| leftovers)?))
    }

    fn start(&self, launch: &Launch<'_>, image: &Image, scripts: &Path) -> Result<Container, Fault> {
        view::open_up(scripts)?;
        view::set_mode(&launch.folders.log, 0o644)?;
        let mounts = view::mounts(launch, &self.tools_dir(), scripts);
        Container::start(self.engine(), &self.owner(), image, &mounts, view::variables(launch, image))
    }

    fn engine(&self) -> &Engine {
        self.engine.get_or_init(|| Engine { host: config::host(), patience: engine::PATIENCE })
    }

    fn greet(&self, patience: Duration) -> io::Result<()> {
        if cfg!(windows) {
            return Err(io::Error::other("an agent on Windows cannot run containers"));
        }
        let version = self.engine().with_patience(patience).call("GET /version", &Value::Null)?;
        if version["Os"] != "linux" {
            return Err(self.engine().trouble(io::Error::other("it does not run Linux containers")));
        }
        Ok(())
    }

    fn set_up(&self) -> io::Result<()> {
        let mut is_set_up = self.is_set_up.lock();
        if !*is_set_up {
            instance::remove_all(self.engine(), &self.owner())?;
            view::install_tools(&self.tools_dir())?;
            *is_set_up = true;
        }
        Ok(())
    }

    /// Only one live agent has a given folder.
    fn owner(&self) -> String {
        format!("{}:{}", gethostname::gethostname().display(), self.agent_dir.display())
    }

    fn tools_dir(&self) -> PathBuf {
        self.agent_dir.join("container-tools")
    }
}

/// Only the agent may write to it, since [`view::open_up`] would follow a link.
fn scripts_folder(launch: &Launch<'_>) -> Result<Scratch, Fault> {
    let folder = Scratch::open(launch.folders.scripts.with_extension("container"))?;
    view::set_mode(folder.path(), 0o755)?;
    Ok(folder)
}

fn problem_with_variables(launch: &Launch<'_>) -> Option<String> {
    let (name, _) = launch.variables.iter().find(|(name, value)| {
        name.is_empty() || name.contains(['=', '\0']) || value.as_encoded_bytes().contains(&0)
    })?;
    Some(format!("the environment variable {name:?} has a name or a value that no program can be given"))
}
