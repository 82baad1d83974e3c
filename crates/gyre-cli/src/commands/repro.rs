use std::io::Write;
use std::path::{Path, PathBuf};

use gyre_api::attached::decode_ledger;
use gyre_core::ledger::Status;
use gyre_core::queue::{LOCAL, Platform};

use crate::connection::Connection;
use crate::failure::{Exit, Failure, Result};
use crate::interrupt;
use crate::lookup::ItemRef;
use crate::output::{self, report, text};
use crate::session::Limits;

/// Marks a folder whose content may be replaced.
const MARKER: &str = ".gyre-repro";

#[derive(clap::Args)]
pub struct Repro {
    #[command(flatten)]
    item: ItemRef,
    /// Open a shell in the work folder, with the item's variables, and do not run the command
    #[arg(long, conflicts_with = "json")]
    shell: bool,
    /// An empty folder to lay it out in [default: one in GYRE_HOME]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
}

impl Repro {
    pub fn run(self, json: bool) -> Result {
        interrupt::answer_with([]);
        let connection = Connection::open()?;
        let (job, item) = self.item.find(&*connection.farm)?;
        let queue = connection.farm.job(job, Default::default())?.queue;
        if !Platform::host().satisfies(queue.platform()) {
            output::warn(&format!("the item ran on {queue}, and this machine is of another kind"));
        }
        let dir = self
            .dir
            .unwrap_or_else(|| connection.home.repros().join(format!("{}-{}", text::short(job), item.index)));
        claim(&dir)?;
        let options = self.limits.agent_options(dir, LOCAL, Some(1));
        let store = connection.store(false)?;
        let mut repro =
            gyre_agent::Repro::lay_out(options, connection.farm.clone(), store.clone(), job, item.index)?;
        output::say(&format!(
            "Laid out in {}\n{}",
            repro.work_dir().display(),
            text::quoted(repro.command(), "$ ", 20).trim_end()
        ));
        if self.shell {
            return match repro.shell_in_container()? {
                Some(0) => Ok(Exit::Passed),
                Some(_) => Ok(Exit::Failed),
                None => enter(repro.shell()?),
            };
        }

        interrupt::answer_with([Box::new(repro.stopper()) as _]);
        let record =
            if json { repro.run(&mut std::io::stderr()) } else { repro.run(&mut std::io::stdout()) }?;
        let tests = record
            .tests
            .as_ref()
            .map(|tests| decode_ledger(tests.open(&store)?))
            .transpose()?
            .unwrap_or_default();
        let judgement = &record.judgement;
        if json {
            let (verdict, dir) = (judgement.verdict, repro.work_dir());
            output::print_json(
                &serde_json::json!({"verdict": verdict, "dir": dir.to_string_lossy(), "item": judgement, "tests": tests.tests()}),
            )?;
        } else {
            let mut out = std::io::stderr().lock();
            let mut failed = tests.tests().iter().filter(|test| test.status == Status::Failed);
            failed.try_for_each(|test| report::write_test(&mut out, test, true))?;
            let why = if judgement.reason.is_empty() {
                text::tests(&judgement.tests)
            } else {
                text::line(&judgement.reason)
            };
            writeln!(
                out,
                "{}  {}: {why}",
                text::verdict(Some(judgement.verdict)).for_stderr(),
                text::line(&item.name)
            )?;
        }
        Ok(if interrupt::happened() { Exit::Interrupted } else { Exit::of(Some(judgement.verdict)) })
    }
}

fn claim(dir: &Path) -> Result<()> {
    let is_used = dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    if is_used && !dir.join(MARKER).exists() {
        return Err(Failure::bad_input(format!("{} is not empty", dir.display())).help("name a new folder"));
    }
    std::fs::create_dir_all(dir)
        .and_then(|()| std::fs::write(dir.join(MARKER), ""))
        .map_err(Failure::cannot_write(dir))
}

#[cfg(unix)]
fn enter(mut shell: std::process::Command) -> Result {
    Err(std::os::unix::process::CommandExt::exec(&mut shell).into())
}

#[cfg(not(unix))]
fn enter(mut shell: std::process::Command) -> Result {
    // Ctrl-C belongs to the shell.
    interrupt::answer_with((0..1000).map(|_| Box::new(|| ()) as _));
    Ok(if shell.status()?.success() { Exit::Passed } else { Exit::Failed })
}
