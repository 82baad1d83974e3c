//! Follows one build. Threads wait on the farm and on the CI system; one loop decides.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gyre_api::job::{ItemStatus, JobFilter, JobStatus, JobWait};
use gyre_api::pages;
use gyre_report::{junit, text};
use uuid::Uuid;

use crate::conclusion::failures;
use crate::lineage::lineages;
use crate::{
    Build, Conclusion, Console, Error, Farm, PipelineJob, REPORTER_PROPERTY, Result, Service, publisher,
};

/// How often to ask for the build's newest job. The end of a known job is told at once.
const LOOK_FOR_JOBS: Duration = Duration::from_millis(500);
const HOLD_SECONDS: f64 = 30.0;
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const MAX_LISTED: usize = 100;

#[derive(Clone, Debug)]
pub struct Options {
    /// How often to ask the CI system about its jobs. `None` if they are known to have finished.
    pub poll_interval: Option<Duration>,
    pub max_wait: Duration,
    /// Pipeline jobs not to wait for.
    pub ignored: Vec<String>,
    pub upload_threads: usize,
    /// Gets the results of each item's latest incarnation.
    pub junit: Option<std::path::PathBuf>,
    pub fail_on_failed_tests: bool,
    pub allow_no_jobs: bool,
    pub verbose: bool,
}

enum Event {
    Job(Box<JobStatus>),
    Pipeline(Result<Vec<PipelineJob>>),
    Published(Option<String>),
    Stop,
}

/// Makes the monitor cancel the farm's work and return.
pub struct Stopper(Sender<Event>);

impl Stopper {
    pub fn stop(&self) {
        let _ = self.0.send(Event::Stop);
    }
}

pub struct Monitor {
    farm: Farm,
    service: Arc<dyn Service>,
    build: Build,
    console: Console,
    options: Options,
    sender: Sender<Event>,
    events: Receiver<Event>,
    uploads: Sender<JobStatus>,
    uploading: usize,
    unpublished: Vec<String>,
    /// The jobs of this build and stage, oldest first.
    jobs: Vec<JobStatus>,
    /// The newest job with this build's id, whoever sent it.
    newest: Option<Uuid>,
    pipeline: Option<Vec<PipelineJob>>,
    /// The jobs that get one resubmission if they do not pass.
    owed: HashSet<Uuid>,
    done: HashSet<(Step, Uuid)>,
}

/// What is done once for a job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Disown,
    Watch,
    Cancel,
    Announce,
    Publish,
}

impl Monitor {
    pub fn new(
        farm: Farm,
        service: Arc<dyn Service>,
        build: Build,
        console: Console,
        options: Options,
    ) -> Self {
        let (sender, events) = mpsc::channel();
        let published = sender.clone();
        let done = move |problem| drop(published.send(Event::Published(problem)));
        Self {
            uploads: publisher::start(&service, &farm, options.upload_threads, done),
            pipeline: options.poll_interval.is_none().then(Vec::new),
            farm,
            service,
            build,
            console,
            options,
            sender,
            events,
            uploading: 0,
            unpublished: Vec::new(),
            jobs: Vec::new(),
            newest: None,
            owed: HashSet::new(),
            done: HashSet::new(),
        }
    }

    pub fn stopper(&self) -> Stopper {
        Stopper(self.sender.clone())
    }

    pub fn run(mut self) -> Result<Conclusion> {
        let deadline = Instant::now() + self.options.max_wait;
        self.console.say(&format!("Following build {} of {}", self.build.id, self.build.sources[0]));
        self.list_jobs()?;
        let is_owed = |job: &&JobStatus| {
            job.verdict.is_some() || job.counts.cancelled > 0 || self.build.is_later_attempt_than(&job.labels)
        };
        self.owed = lineages(&self.jobs, None)
            .iter()
            .map(|it| it.latest())
            .filter(is_owed)
            .map(|job| job.id)
            .collect();
        let ask_again = self.watch_pipeline();

        let (mut next_look, mut was_idle) = (Instant::now() + LOOK_FOR_JOBS, true);
        let mut last_status = (String::new(), Instant::now());
        loop {
            self.resubmit()?;
            self.attend_to_jobs()?;
            let is_idle = self.jobs.iter().all(|job| job.verdict.is_some());
            let is_decided = is_idle && self.pipeline_is_finished();
            if Instant::now() >= deadline && !is_decided {
                let why = format!("the monitor timed out. {}", self.status());
                return self.give_up(&why, true);
            }
            if is_decided && (self.uploading == 0 || Instant::now() >= deadline) {
                return self.conclude(Vec::new(), true);
            }
            if !std::mem::replace(&mut was_idle, is_idle) && is_idle {
                let _ = ask_again.send(());
            }
            match self.events.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                Ok(Event::Stop) => return self.give_up("the monitor was told to stop", false),
                Ok(Event::Job(news)) => {
                    let known =
                        self.jobs.iter_mut().find(|job| job.id == news.id && job.version <= news.version);
                    known.into_iter().for_each(|job| job.clone_from(&news));
                }
                Ok(Event::Published(problem)) => {
                    self.uploading -= 1;
                    self.unpublished.extend(problem.inspect(|problem| self.console.error(problem)));
                }
                Ok(Event::Pipeline(jobs)) => {
                    let is_watched =
                        |job: &PipelineJob| !self.options.ignored.iter().any(|name| job.is_named(name));
                    self.pipeline = Some(jobs?.into_iter().filter(is_watched).collect());
                    // Listed after the pipeline was read, so that a finished sender's jobs are all here.
                    self.list_jobs()?;
                    let status = self.status();
                    if self.options.verbose
                        || status != last_status.0
                        || last_status.1.elapsed() > LONGEST_SILENCE
                    {
                        self.console.say(&status);
                        last_status = (status, Instant::now());
                    }
                }
                Err(_) => {
                    next_look = Instant::now() + LOOK_FOR_JOBS;
                    let newest = self.farm.api.jobs(&JobFilter { limit: Some(1), ..self.filter() })?;
                    if newest.first().map(|job| job.id) != self.newest {
                        self.list_jobs()?;
                    }
                }
            }
        }
    }

    fn filter(&self) -> JobFilter {
        JobFilter { build_id: Some(self.build.id.clone()), ..JobFilter::default() }
    }

    fn list_jobs(&mut self) -> Result<()> {
        let jobs = pages::jobs(&*self.farm.api, self.filter())?;
        self.newest = jobs.first().map(|job| job.id);
        self.jobs.clear();
        for job in jobs.into_iter().rev().filter(|job| self.build.shares_stage(&job.labels)) {
            if self.build.shares_source(&job.labels) {
                self.jobs.push(job);
            } else if self.done.insert((Step::Disown, job.id)) {
                self.console
                    .say(&format!("Job {} has this build's id, but is from {}", job.id, job.labels.source));
            }
        }
        Ok(())
    }

    fn pipeline_is_finished(&self) -> bool {
        self.pipeline.as_ref().is_some_and(|jobs| jobs.iter().all(|job| job.finished))
    }

    /// Returns the way to have the pipeline read before its time.
    fn watch_pipeline(&self) -> Sender<()> {
        let (ask_again, asked) = mpsc::channel();
        let Some(interval) = self.options.poll_interval else { return ask_again };
        let (service, events) = (self.service.clone(), self.sender.clone());
        std::thread::spawn(move || {
            loop {
                service.pipeline().transpose().map(|jobs| events.send(Event::Pipeline(jobs)));
                if asked.recv_timeout(interval) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
                asked.try_iter().count();
            }
        });
        ask_again
    }

    fn resubmit(&mut self) -> Result<()> {
        let mut has_sent = false;
        for lineage in lineages(&self.jobs, self.pipeline.as_deref()) {
            let job = lineage.latest();
            let may_be_replaced = self.build.is_later_attempt_than(&lineage.jobs[0].labels)
                && self.pipeline.as_ref().is_none_or(|pipeline| lineage.sender_is_busy(pipeline));
            if job.verdict.is_none() || may_be_replaced || !self.owed.remove(&job.id) || lineage.is_replaced {
                continue;
            }
            if failures(&self.farm, job, self.options.fail_on_failed_tests)?.is_empty() {
                continue;
            }
            match self.farm.api.retry(job.id, resubmission_id(job.id)) {
                Ok(new) => {
                    has_sent = true;
                    let items = text::count(new.counts.total, "item");
                    self.console.say(&format!("Job {} repeats {items} of job {}", new.id, job.id));
                }
                Err(error) => self.console.warn(&format!("Job {} cannot be resubmitted: {error}", job.id)),
            }
        }
        if has_sent { self.list_jobs() } else { Ok(()) }
    }

    fn attend_to_jobs(&mut self) -> Result<()> {
        let senders_are_gone = self.pipeline_is_finished();
        for lineage in lineages(&self.jobs, self.pipeline.as_deref()) {
            for &job in &lineage.jobs {
                let mut is_due = |step| self.done.insert((step, job.id));
                let Some(verdict) = job.verdict else {
                    if lineage.is_replaced && is_due(Step::Cancel) {
                        self.console.say(&format!("Cancelling job {}, since its sender ran again", job.id));
                        cancel(&self.farm, self.console, job.id);
                    }
                    if is_due(Step::Watch) {
                        watch(self.farm.clone(), job.id, self.sender.clone());
                    }
                    continue;
                };
                let is_ours = senders_are_gone || !job.labels.properties.contains_key(REPORTER_PROPERTY);
                if is_ours && is_due(Step::Publish) && self.uploads.send(job.clone()).is_ok() {
                    self.uploading += 1;
                }
                if is_due(Step::Announce) {
                    let (items, tests) = (text::items(&job.counts), text::tests(&job.tests));
                    self.console
                        .say(&format!("Job {} on {}: {verdict}. {items}; {tests}", job.id, job.queue));
                    if job.id == lineage.latest().id && !lineage.is_replaced {
                        let failed = failures(&self.farm, job, self.options.fail_on_failed_tests)?;
                        failed
                            .iter()
                            .take(MAX_LISTED)
                            .for_each(|failure| self.console.warn(&failure.to_string()));
                    }
                }
            }
        }
        Ok(())
    }

    fn status(&self) -> String {
        let unfinished = self.jobs.iter().filter(|job| job.verdict.is_none()).count() as u64;
        let items: u64 = self.jobs.iter().map(|job| job.counts.waiting + job.counts.running).sum();
        let awaited = self.pipeline.iter().flatten().filter(|job| !job.finished).map(|job| job.name.as_str());
        let awaited = match awaited.collect::<Vec<_>>() {
            _ if self.pipeline.is_none() => "not known".to_owned(),
            names if names.is_empty() => "none".to_owned(),
            names => text::clip(&names.join(", "), 500).into_owned(),
        };
        let (items, jobs) = (text::count(items, "item"), text::count(unfinished, "job"));
        format!("Unfinished on the farm: {items} in {jobs}. In the pipeline: {awaited}")
    }

    /// The farm's work is cancelled before anything else, since a pipeline allows only seconds of grace.
    fn give_up(mut self, why: &str, has_time: bool) -> Result<Conclusion> {
        let known = self.cancel_unfinished();
        self.list_jobs()?;
        let cancelled = known + self.cancel_unfinished();
        self.console.say(&format!("Cancelled {}", text::count(cancelled, "job")));
        self.conclude(vec![why.to_owned()], has_time)
    }

    fn cancel_unfinished(&mut self) -> u64 {
        let (farm, console) = (&self.farm, self.console);
        let due: Vec<_> = self
            .jobs
            .iter()
            .filter(|job| job.verdict.is_none() && self.done.insert((Step::Cancel, job.id)))
            .collect();
        std::thread::scope(|scope| {
            due.iter().for_each(|job| drop(scope.spawn(move || cancel(farm, console, job.id))))
        });
        due.len() as u64
    }

    fn conclude(self, problems: Vec<String>, has_time: bool) -> Result<Conclusion> {
        let mut conclusion = Conclusion::default();
        conclusion.problems = problems;
        let failed = self.pipeline.iter().flatten().filter(|job| job.failed);
        conclusion
            .problems
            .extend(failed.map(|job| format!("the pipeline job `{}` did not succeed", job.name)));
        if self.jobs.is_empty() && !self.options.allow_no_jobs {
            let hint = "if that is expected, pass --allow-no-helix-jobs";
            conclusion.problems.push(format!("the build sent no jobs to the farm; {hint}"));
        }
        for lineage in lineages(&self.jobs, self.pipeline.as_deref()).iter().filter(|it| !it.is_replaced) {
            conclusion.add(&self.farm, lineage, self.options.fail_on_failed_tests)?;
        }

        conclusion.unpublished = self.unpublished;
        if self.uploading > 0 {
            let jobs = text::count(self.uploading as u64, "job");
            conclusion.unpublished.push(format!("The results of {jobs} were not published in time"));
        }
        if has_time {
            let is_latest = |job: &JobStatus, item: &ItemStatus| conclusion.is_latest(job, item);
            let write =
                |path| junit::write(&*self.farm.api, &conclusion.jobs, is_latest, path).map_err(Error::from);
            let outcomes = [
                self.options.junit.as_deref().map_or(Ok(()), write),
                self.service.conclude(&self.farm, &conclusion),
            ];
            let problems = outcomes.into_iter().filter_map(Result::err);
            conclusion.unpublished.extend(problems.map(|why| format!("The report was not published: {why}")));
        }

        let console = self.console;
        conclusion.unpublished.iter().for_each(|problem| console.error(problem));
        conclusion.failures.iter().take(MAX_LISTED).for_each(|failure| console.error(&failure.to_string()));
        conclusion.problems.iter().for_each(|problem| console.error(problem));
        console.say(&conclusion.headline());
        Ok(conclusion)
    }
}

/// The same for every monitor, so that two of them make one resubmission.
fn resubmission_id(job: Uuid) -> Uuid {
    let mut bytes = [0; 16];
    blake3::Hasher::new().update(job.as_bytes()).finalize_xof().fill(&mut bytes);
    uuid::Builder::from_random_bytes(bytes).into_uuid()
}

fn cancel(farm: &Farm, console: Console, job: Uuid) {
    if let Err(error) = farm.api.cancel(job) {
        console.error(&format!("Job {job} cannot be cancelled: {error}"));
    }
}

fn watch(farm: Farm, job: Uuid, events: Sender<Event>) {
    std::thread::spawn(move || {
        loop {
            // The loop asks the farm too, and ends the run if it stays out of reach.
            let Ok(status) = farm.api.job(job, JobWait { after: None, wait_seconds: HOLD_SECONDS }) else {
                std::thread::sleep(LOOK_FOR_JOBS);
                continue;
            };
            let is_over = status.verdict.is_some();
            if events.send(Event::Job(status.into())).is_err() || is_over {
                return;
            }
        }
    });
}
