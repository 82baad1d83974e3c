//! One item, laid out in a folder that stays, and run with no farm to report to.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use gyre_api::agent::{Assignment, JobBrief};
use gyre_api::attempt::AttemptRecord;
use gyre_api::job::Recipe;
use gyre_api::{FarmApi, Result};
use gyre_blobs::{Store, Workspace};
use gyre_core::job::Shell;
use gyre_process::Script;
use uuid::Uuid;

use crate::attempt::Task;
use crate::control::Control;
use crate::executor::Launch;
use crate::job::Job;
use crate::site::Site;
use crate::slot::Slot;
use crate::{Options, environment};

const OUTPUT_INTERVAL: Duration = Duration::from_millis(30);

pub struct Repro {
    slot: Slot,
    task: Task,
    shared: PathBuf,
}

impl Repro {
    /// Lays the item out in `options.dir`, in place of an earlier layout there.
    pub fn lay_out(
        options: Options,
        farm: Arc<dyn FarmApi>,
        store: Store,
        job: Uuid,
        index: u32,
    ) -> Result<Self> {
        let Recipe { queue, mut setup, item } = farm.recipe(job, index)?;
        // The point is to see the failure, so nothing is rerun or excused.
        setup.retry_rules = Some("{}".to_owned());
        let dir = std::path::absolute(&options.dir)?;
        let site = Arc::new(Site::open(options, farm, store, dir.clone())?);
        let mut slot = Slot::open(site.clone(), &dir, Workspace::open(&site.store, dir.join("work"))?)?;
        let assignment = Assignment { lease: 0, job, index, item, earlier: None };
        let mut job = Job::new(JobBrief { id: job, queue, setup });
        job.export_to = Some(dir.join("shared"));
        let task = Task { assignment, job: Arc::new(job), control: Arc::new(Control::new(0)) };
        let shared = slot.prepare(&task)?.path.clone();
        Ok(Self { slot, task, shared })
    }

    pub fn work_dir(&self) -> &Path {
        self.slot.folders.work.path()
    }

    pub fn command(&self) -> &str {
        &self.task.assignment.item.command
    }

    /// Returns what stops [`Self::run`] from another thread.
    pub fn stopper(&self) -> impl Fn() + Send + Sync + 'static {
        let control = self.task.control.clone();
        move || control.stop()
    }

    /// Runs the item as an agent would, copying what it prints to `output`.
    pub fn run(&mut self, output: &mut dyn Write) -> Result<AttemptRecord> {
        let Self { slot, task, .. } = self;
        task.control.set_followed(true);
        std::thread::scope(|scope| {
            let attempt = scope.spawn(|| slot.attempt(task));
            let (mut printed, mut is_over) = (0, false);
            while !is_over {
                std::thread::sleep(OUTPUT_INTERVAL);
                is_over = attempt.is_finished();
                for log in task.control.take_output() {
                    if log.offset > printed {
                        writeln!(
                            output,
                            "\n[{} bytes came too fast to show: see console.log]",
                            log.offset - printed
                        )?;
                    }
                    output
                        .write_all(&log.bytes.0)
                        .and_then(|()| output.flush())
                        .inspect_err(|_| task.control.stop())?;
                    printed = log.offset + log.bytes.0.len() as u64;
                }
            }
            Ok(attempt.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).report.record)
        })
    }

    fn pre_commands(&self) -> impl Iterator<Item = &str> {
        let own = &self.task.assignment.item.options().pre_commands;
        self.task.job.brief.setup.pre_commands.iter().chain(own).map(String::as_str)
    }

    /// If the item runs in a container, holds a session like [`Self::shell`]'s in one, and gives its exit code.
    pub fn shell_in_container(&self) -> Result<Option<i32>> {
        let Self { slot: Slot { site, folders, image, .. }, task, shared } = self;
        let Some(image) = image else { return Ok(None) };
        let variables = &environment::of_execution(task, shared, 1, None);
        let launch = Launch {
            site,
            folders,
            task,
            image: Some(image),
            shared,
            variables,
            evidence_dir: folders.kept.path(),
        };
        let command = "exec \"${SHELL:-$(command -v bash || echo /bin/sh)}\"";
        let pre: Vec<_> = self.pre_commands().collect();
        let script = Script { shell: gyre_process::Shell::Posix, pre: &pre, command, post: &[] };
        Ok(Some(site.containers.converse(&launch, image, &script)?))
    }

    /// The user's shell, in the work folder, with the item's variables and after its pre commands.
    pub fn shell(&mut self) -> Result<Command> {
        let shared = self.slot.prepare(&self.task)?;
        let (setup, Slot { site, folders, .. }) = (&self.task.job.brief.setup, &self.slot);
        let pre = self.pre_commands();
        let (mut command, script) = match setup.shell {
            Shell::Posix => (Command::new("/bin/sh"), folders.mail.path().join("enter.sh")),
            Shell::Cmd => (Command::new("cmd"), folders.mail.path().join("enter.cmd")),
        };
        let (last, line_end, flags): (_, _, &[&str]) = if setup.shell == Shell::Posix {
            ("exec \"${SHELL:-/bin/sh}\"", "\n", &[])
        } else {
            ("", "\r\n", &["/d", "/k"])
        };
        std::fs::write(&script, pre.chain([last]).collect::<Vec<_>>().join(line_end))?;
        command.args(flags).arg(script).current_dir(folders.work.path()).env_clear();
        command.envs(environment::of_slot(site, folders));
        command.envs(environment::of_execution(&self.task, &shared.path, 1, None));
        Ok(command)
    }
}
