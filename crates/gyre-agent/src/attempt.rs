//! One attempt: lay out the payloads, execute until the retry rules are content, and gather what is left.

use std::fs;
use std::sync::Arc;
use std::time::Instant;

use gyre_api::agent::{Assignment, Report};
use gyre_api::attached::{Attached, Bytes, decode_ledger, encode_ledger};
use gyre_api::attempt::{AttemptRecord, ExecutionRecord};
use gyre_blobs::Access;
use gyre_core::execution::{Ending, Execution};
use gyre_core::ledger::Ledger;
use gyre_core::rules::{Decision, Fate};
use gyre_core::verdict::{Judgement, Verdict, judge};

use crate::calls::Calls;
use crate::control::Control;
use crate::environment;
use crate::executor::{self, Launch};
use crate::fault::Fault;
use crate::job::{Job, Shared};
use crate::payload::Fetcher;
use crate::results::{Finder, ResultFile};
use crate::slot::Slot;

/// A test that fails with less room than this left has most likely failed for that reason.
const FULL_DISK_BYTES: u64 = 1 << 20;
/// Of each kind of thing that notes list.
const MAX_LISTED: usize = 20;

pub(crate) struct Task {
    pub assignment: Assignment,
    pub job: Arc<Job>,
    pub control: Arc<Control>,
}

pub(crate) struct Outcome {
    pub report: Report,
    pub wants_reboot: bool,
}

impl Outcome {
    pub fn of_fault(task: &Task, reason: String) -> Self {
        let record = AttemptRecord::without_result(Verdict::Error, reason);
        let report =
            Report { lease: task.assignment.lease, record, wants_remote_rerun: false, metrics: Vec::new() };
        Self { report, wants_reboot: false }
    }
}

struct Attempt<'a> {
    slot: &'a mut Slot,
    task: &'a Task,
    record: AttemptRecord,
    ledger: Ledger,
    calls: Calls,
    wants_remote_rerun: bool,
}

impl Slot {
    /// Gets the job's image, and lays out its shared payload and the item's own.
    pub fn prepare(&mut self, task: &Task) -> Result<Arc<Shared>, Fault> {
        let brief = &task.job.brief;
        let deadline = Instant::now() + gyre_api::seconds(brief.setup.policy.setup_timeout_seconds);
        self.image = self.site.containers.image_for(task, deadline)?;
        let executables = crate::patterns::compile(&brief.setup.executables)?;
        let fetcher =
            Fetcher { site: &self.site, job: brief.id, control: &task.control, deadline, executables };
        let shared = task.job.shared(&fetcher)?;
        let (payload, access) = (task.assignment.item.payload.as_ref(), self.site.access(&brief.queue));
        fetcher.with_trees(payload.as_slice(), |trees| self.folders.reset(trees.first().copied(), access))?;
        Ok(shared)
    }

    pub fn attempt(&mut self, task: &Task) -> Outcome {
        let record = AttemptRecord::without_result(Verdict::Error, "");
        let mut attempt = Attempt {
            slot: self,
            task,
            record,
            ledger: Ledger::default(),
            calls: Calls::default(),
            wants_remote_rerun: false,
        };
        let judgement = attempt.run();
        let gathered = attempt.gather();
        attempt.conclude(judgement.and_then(|judgement| gathered.map(|()| judgement)))
    }
}

impl Attempt<'_> {
    fn run(&mut self) -> Result<Judgement, Fault> {
        let Task { assignment, job, control } = self.task;
        let (options, policy) = (assignment.item.options(), &job.brief.setup.policy);
        let begun = Instant::now();
        let shared = self.slot.prepare(self.task);
        self.record.setup_seconds = rounded(begun.elapsed());
        let shared = shared?;
        let finder = Finder::new(options, self.slot.site.access(&job.brief.queue) == Access::Private)?;
        let remote_reruns = self.resume()?;
        // Local reruns come first, so they are spent by the time that an item moves to another machine.
        let mut reruns_left = if remote_reruns == 0 { shared.rules.local_reruns() } else { 0 };
        loop {
            let (ending, problems, files) = self.execute(&shared, &finder)?;
            let judgement = judge(&ending, &problems, &self.ledger, options, policy);
            if judgement.is_failure() {
                job.verify(&shared)?;
                if self.slot.site.store.free_bytes()? < FULL_DISK_BYTES {
                    return Err(Fault::Machine(format!("the disk is full, and {}", judgement.reason)));
                }
            }
            let asks = self.ledger.to_rerun().next().is_some()
                && self.calls.retry.is_none()
                && !control.is_stopped();
            let reruns_here = asks && reruns_left > 0;
            self.wants_remote_rerun = asks && !reruns_here && remote_reruns < shared.rules.remote_reruns();
            if reruns_here || self.wants_remote_rerun {
                self.record
                    .notes
                    .extend(problems.iter().map(|problem| format!("Before the rerun: {problem}")));
                self.note_rerun(reruns_here);
            }
            if reruns_here || judgement.verdict != Verdict::Passed {
                let folder =
                    self.slot.folders.kept.path().join(format!("execution-{}", self.record.executions.len()));
                files
                    .iter()
                    .filter(|file| reruns_here || !file.uploaded)
                    .for_each(|file| file.keep_in(&folder));
            }
            if !reruns_here {
                return Ok(judgement);
            }
            files.iter().try_for_each(ResultFile::remove)?;
            self.slot.folders.work.mark()?;
            reruns_left -= 1;
        }
    }

    /// Takes up the tests of an earlier attempt. Returns how many reruns on other machines the item has had.
    fn resume(&mut self) -> Result<u32, Fault> {
        let Some(earlier) = &self.task.assignment.earlier else { return Ok(0) };
        if let Some(Bytes(encoded)) = &earlier.ledger {
            self.ledger = decode_ledger(&encoded[..])?;
            if earlier.tally.continues.is_some_and(|continued| continued.whole) {
                self.ledger.reopen();
            }
        }
        Ok(earlier.tally.remote_reruns)
    }

    fn execute(
        &mut self,
        shared: &Shared,
        finder: &Finder,
    ) -> Result<(Ending, Vec<String>, Vec<ResultFile>), Fault> {
        let Slot { site, folders, executor, image } = &mut *self.slot;
        let (task, item) = (self.task, &self.task.assignment.item);
        let number = self.record.executions.len() as u32 + 1;

        let rerun_list = self.ledger.narrowed_rerun().map(|names| {
            let path = folders.mail.path().join("rerun-tests.txt");
            let lines: String =
                names.iter().map(|name| name.replace('\r', "\\r").replace('\n', "\\n") + "\n").collect();
            fs::File::create_new(&path)
                .and_then(|mut file| {
                    // The item may run as another user, whatever the agent's umask.
                    #[cfg(unix)]
                    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
                    std::io::Write::write_all(&mut file, lines.as_bytes())
                })
                .map(|()| path)
        });
        let variables =
            environment::of_execution(task, &shared.path, number, rerun_list.transpose()?.as_deref());
        let evidence_dir = folders.kept.path().join(format!("timeout-{number}"));
        task.control.begin_execution(number, &folders.log);
        let exit = executor.run(&Launch {
            site,
            folders,
            task,
            image: image.as_ref(),
            shared: &shared.path,
            variables: &variables,
            evidence_dir: &evidence_dir,
        });
        task.control.end_execution(exit.as_ref().ok().and_then(|exit| exit.small_log.as_deref()));
        let exit = exit?;

        let log = match exit.small_log {
            Some(bytes) => Attached::Inline(Bytes(bytes)),
            None => {
                site.store.put_file(&folders.log).map(|(digest, size)| Attached::Blob { digest, size })?
            }
        };
        let ending = executor::ending(exit.ending, task);
        let mut files =
            finder.find(folders, &site.store, item.options().read_payload_results && number == 1)?;
        let (cases, problems) = finder.read(&mut files);
        let result_files =
            files.iter().take(MAX_LISTED).map(|file| file.name.display().to_string()).collect();
        let seconds = rounded(exit.elapsed);
        self.record.executions.push(ExecutionRecord { ending: ending.clone(), seconds, log, result_files });
        list(
            &mut self.record.notes,
            exit.leftovers.iter().map(|process| format!("Killed a leftover process: {process}")),
        );
        if exit.log_cut > 0 {
            self.record
                .notes
                .push(format!("Cut {} bytes from the middle of execution {number}'s log", exit.log_cut));
        }
        if let Some(error) = exit.log_error {
            return Err(Fault::Machine(format!("the log could not be written: {error}")));
        }
        if !folders.mail.is_empty() {
            match self.calls.read(&folders.calls_file()) {
                Ok(0) => {}
                Ok(ignored) => self
                    .record
                    .notes
                    .push(format!("Ignored {ignored} calls that are malformed or past the limit")),
                Err(error) => self.record.notes.push(format!("Cannot read the item's calls: {error}")),
            }
            folders.mail.clear()?;
        }

        let execution =
            Execution { ending: ending.clone(), cases, files: files.len(), problems: problems.clone() };
        let expected = &task.job.brief.setup.expected_failures;
        self.ledger.record(execution, item.options(), &|case| match expected
            .iter()
            .any(|name| case.is_named(name))
        {
            true => Decision { fate: Fate::Quarantine, rule: "the list of expected failures".to_owned() },
            false => shared.rules.decide(case, &item.name),
        });
        Ok((ending, problems, files))
    }

    fn note_rerun(&mut self, here: bool) {
        let place = if here { "" } else { " on another machine" };
        let notes = &mut self.record.notes;
        notes.push(format!(
            "Test configuration for test set indicates 'RERUN', re-executing workitem{place}..."
        ));
        let rules = self
            .ledger
            .to_rerun()
            .map(|test| (&test.case.name, test.rule.as_deref().unwrap_or("a retry of the item")));
        list(notes, rules.map(|(name, rule)| format!("  {name}: rerun by {rule}")));
    }

    /// Stores the tests and the files, also after a fault, since they may explain it.
    fn gather(&mut self) -> Result<(), Fault> {
        let Slot { site, folders, .. } = &*self.slot;
        if self.record.executions.is_empty() {
            return Ok(());
        }
        if !self.ledger.tests().is_empty() {
            self.record.tests = Some(Attached::store(encode_ledger(&self.ledger)?, &site.store)?);
        }
        let sources = [("", &folders.upload), ("dumps", &folders.dumps), ("gyre", &folders.kept)];
        let filled: Vec<_> = sources
            .iter()
            .filter(|(_, folder)| !folder.is_empty())
            .map(|(name, folder)| (*name, folder.path()))
            .collect();
        if !filled.is_empty() {
            let (tree, dropped) = site.store.take_dirs(&filled, site.options.upload_limits)?;
            self.record.files = Some(tree);
            list(
                &mut self.record.notes,
                dropped.iter().map(|(path, reason)| format!("Did not keep {path}: {reason}")),
            );
        }
        Ok(())
    }

    fn conclude(self, judgement: Result<Judgement, Fault>) -> Outcome {
        let Self { slot, task, mut record, ledger, calls, wants_remote_rerun } = self;
        let exit_code = record.executions.last().and_then(|execution| execution.ending.exit_code());
        let unjudged = |verdict, reason: String| Judgement {
            exit_code,
            tests: ledger.counts(),
            ..Judgement::without_result(verdict, reason)
        };
        let wants_remote_rerun = wants_remote_rerun && judgement.is_ok();
        record.judgement = match (judgement, calls.retry) {
            (Ok(judgement), _) if judgement.verdict == Verdict::Cancelled => judgement,
            (Err(Fault::Stopped), _) => {
                unjudged(Verdict::Cancelled, "it was cancelled during set-up".to_owned())
            }
            (Ok(_), Some(reason)) => {
                unjudged(Verdict::Error, format!("it asked for an infrastructure retry: {reason}"))
            }
            (Ok(judgement), None) => judgement,
            (Err(Fault::Machine(reason)), _) => unjudged(Verdict::Error, reason),
            (Err(Fault::User(reason)), _) => unjudged(Verdict::Failed, reason),
        };
        let may_reboot = slot.site.options.may_reboot;
        if let Some(reason) = &calls.reboot {
            let answer =
                if may_reboot { "will follow" } else { "is ignored, since this agent has no reboot command" };
            record.notes.push(format!("The reboot that the item asked for {answer}: {reason}"));
        }
        let report =
            Report { lease: task.assignment.lease, record, wants_remote_rerun, metrics: calls.metrics };
        Outcome { report, wants_reboot: may_reboot && calls.reboot.is_some() }
    }
}

fn rounded(span: std::time::Duration) -> f64 {
    span.as_micros() as f64 / 1e6
}

fn list(notes: &mut Vec<String>, mut lines: impl Iterator<Item = String>) {
    notes.extend(lines.by_ref().take(MAX_LISTED));
    if let more @ 1.. = lines.count() {
        notes.push(format!("  and {more} more"));
    }
}
