//! Runs an item's command once.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use gyre_core::execution::Ending;
use gyre_core::job::Shell;
use gyre_process::{Exit, Program, Run, Script, Warden, WardenOptions, crash_name, signal_name};

use crate::attempt::Task;
use crate::container::Image;
use crate::environment;
use crate::fault::Fault;
use crate::site::Site;
use crate::slot::Folders;

#[derive(Default)]
pub(crate) struct Executor {
    warden: Option<Warden>,
    runs: u64,
}

pub(crate) struct Launch<'a> {
    pub site: &'a Site,
    pub folders: &'a Folders,
    pub task: &'a Task,
    pub image: Option<&'a Image>,
    pub shared: &'a Path,
    pub variables: &'a [(&'a str, OsString)],
    pub evidence_dir: &'a Path,
}

impl Executor {
    pub fn run(&mut self, launch: &Launch<'_>) -> Result<Exit, Fault> {
        let Launch { site, folders, task, .. } = launch;
        let (setup, item) = (&task.job.brief.setup, &task.assignment.item);
        let pre: Vec<&str> =
            setup.pre_commands.iter().chain(&item.options().pre_commands).map(String::as_str).collect();
        let post: Vec<&str> =
            item.options().post_commands.iter().chain(&setup.post_commands).map(String::as_str).collect();
        let script = Script { shell: shell(setup.shell), pre: &pre, command: &item.command, post: &post };
        if let Some(image) = launch.image {
            return site.containers.run(launch, image, &script);
        }
        let env: Vec<(&str, &OsStr)> =
            launch.variables.iter().map(|(name, value)| (*name, value.as_os_str())).collect();
        self.runs += 1;
        let run = Run {
            id: self.runs,
            program: Program::Script(&script),
            cwd: folders.work.path(),
            env: &env,
            timeout: gyre_api::seconds(item.timeout_seconds),
            evidence_dir: Some(launch.evidence_dir),
        };
        let warden = match &mut self.warden {
            Some(warden) => warden,
            none => none.insert(Warden::start(WardenOptions {
                env: environment::of_slot(site, folders),
                user: site.options.user.clone(),
                scratch: folders.scripts.clone(),
                log: folders.log.clone(),
                log_cap: site.options.log_cap,
                ..WardenOptions::default()
            })?),
        };
        let (canceller, id) = (warden.canceller(), run.id);
        task.control.on_stop(move || canceller.cancel(id));
        Ok(warden.run(&run)?)
    }
}

fn shell(shell: Shell) -> gyre_process::Shell {
    match shell {
        Shell::Posix => gyre_process::Shell::Posix,
        Shell::Cmd => gyre_process::Shell::Cmd,
    }
}

/// A shell reports its child's crash as an exit code, which is taken for one unless the item expects it.
pub(crate) fn ending(ending: gyre_process::Ending, task: &Task) -> Ending {
    let options = task.assignment.item.options();
    match ending {
        gyre_process::Ending::Exited(code) => match crash_name(shell(task.job.brief.setup.shell), code) {
            Some(cause) if code != options.expected_exit_code => {
                Ending::Crashed { code, cause: cause.to_owned() }
            }
            _ => Ending::Exited(code),
        },
        gyre_process::Ending::Signalled(signal) => Ending::Crashed {
            code: 128 + signal,
            cause: signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned),
        },
        gyre_process::Ending::TimedOut => Ending::TimedOut,
        gyre_process::Ending::Cancelled => Ending::Cancelled,
        gyre_process::Ending::NotStarted(reason) => Ending::NotStarted(reason),
    }
}
