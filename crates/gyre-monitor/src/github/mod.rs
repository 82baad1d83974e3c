//! GitHub Actions: a workflow run's jobs, a check run with annotations, and a step summary.

mod report;

use std::io::Write;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use ureq::http::Method;

use crate::http::{Http, escaped, repeat};
use crate::{Conclusion, Error, Farm, PipelineJob, Result, Service, Variables};

const CHECK_NAME: &str = "Gyre test results";
const PAGE: usize = 100;
/// A job is listed only once those that it needs are done, and not in the same instant.
const SETTLING: Duration = Duration::from_secs(3);
const TOKEN_HELP: &str = "GITHUB_TOKEN needs the permissions `actions: read` and `checks: write`";

pub struct GitHub {
    http: Http,
    /// The repository's.
    api: String,
    run: String,
    commit: String,
    variables: Variables,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    name: String,
    status: String,
    conclusion: Option<String>,
    runner_name: Option<String>,
    started_at: Option<String>,
}

#[derive(Deserialize)]
struct Checks {
    check_runs: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    external_id: Option<String>,
}

impl GitHub {
    pub fn new(variables: &Variables) -> Result<Self> {
        let headers = vec![
            ("authorization", format!("Bearer {}", variables.require("GITHUB_TOKEN")?)),
            ("accept", "application/vnd.github+json".to_owned()),
            ("x-github-api-version", "2022-11-28".to_owned()),
        ];
        let server = variables.require("GITHUB_API_URL")?.trim_end_matches('/');
        Ok(Self {
            http: Http::new(headers, TOKEN_HELP),
            api: format!("{server}/repos/{}", variables.require("GITHUB_REPOSITORY")?),
            run: escaped(variables.require("GITHUB_RUN_ID")?),
            commit: pull_request_head(variables)
                .map_or_else(|| variables.require("GITHUB_SHA").map(Into::into), Ok)?,
            variables: variables.clone(),
        })
    }

    fn other_jobs(&self) -> Result<Vec<PipelineJob>> {
        let url = |page| {
            format!(
                "{}/actions/runs/{}/jobs?filter=latest&per_page={PAGE}&page={}",
                self.api,
                self.run,
                page + 1
            )
        };
        let mut jobs = self.http.pages(PAGE, url, |page: Jobs| page.jobs)?;
        // A runner has one job at a time. GitHub may list a check run among the jobs.
        let runner = self.variables.get("RUNNER_NAME");
        let is_own = |job: &Job| {
            job.status == "in_progress" && runner.is_some() && job.runner_name.as_deref() == runner
        };
        let is_told_apart = jobs.iter().filter(|job| is_own(job)).count() == 1;
        jobs.retain(|job| !(job.name.starts_with(CHECK_NAME) || (is_told_apart && is_own(job))));
        let job = |Job { name, status, conclusion, started_at, .. }| PipelineJob {
            name,
            aliases: Vec::new(),
            finished: status == "completed",
            failed: conclusion.is_some_and(|it| !matches!(&*it, "success" | "neutral" | "skipped")),
            started_at: started_at.and_then(|at| Some(at.parse::<jiff::Timestamp>().ok()?.as_millisecond())),
        };
        Ok(jobs.into_iter().map(job).collect())
    }

    fn create_check(&self, conclusion: &Conclusion, output: Value) -> Result<()> {
        let name = match self.variables.get("GITHUB_WORKFLOW") {
            Some(workflow) => format!("{CHECK_NAME} ({workflow})"),
            None => CHECK_NAME.to_owned(),
        };
        let outcome = if conclusion.passed() { "success" } else { "failure" };
        let attempt = self.variables.get("GITHUB_RUN_ATTEMPT").unwrap_or("1");
        let id = format!("{}-{attempt}-{}-{outcome}", self.run, conclusion.jobs.len());
        let listing = |page| {
            let query = format!("check_name={}&filter=all&per_page={PAGE}&page={}", escaped(&name), page + 1);
            format!("{}/commits/{}/check-runs?{query}", self.api, escaped(&self.commit))
        };
        let check = json!({
            "name": name,
            "head_sha": self.commit,
            "external_id": id,
            "status": "completed",
            "conclusion": outcome,
            "output": output,
        });
        repeat(|_| {
            let earlier = self.http.pages(PAGE, listing, |page: Checks| page.check_runs)?;
            if earlier.iter().any(|check| check.external_id.as_ref() == Some(&id)) {
                return Ok(());
            }
            self.http.send::<IgnoredAny>(Method::POST, &format!("{}/check-runs", self.api), &check).map(drop)
        })
    }
}

impl Service for GitHub {
    fn pipeline(&self) -> Result<Option<Vec<PipelineJob>>> {
        let jobs = self.other_jobs()?;
        // The one unfinished job may be the monitor's own, known to it by name.
        if jobs.iter().filter(|job| !job.finished).count() > 1 {
            return Ok(Some(jobs));
        }
        std::thread::sleep(SETTLING);
        let later = self.other_jobs()?;
        Ok((later == jobs).then_some(later))
    }

    fn conclude(&self, farm: &Farm, conclusion: &Conclusion) -> Result<()> {
        let report = report::Report::read(farm, conclusion)?;
        let summary = report.markdown();
        let summarized = self.variables.get("GITHUB_STEP_SUMMARY").map_or(Ok(()), |path| {
            let file = std::fs::File::options().append(true).create(true).open(path);
            let written = file.and_then(|mut file| file.write_all(summary.as_bytes()));
            written.map_err(|error| Error::Refused(format!("cannot write {path}: {error}")))
        });
        let annotations = report.annotations(self.variables.get("GITHUB_WORKSPACE"));
        let title = gyre_report::text::clip(&conclusion.headline(), 250).into_owned();
        self.create_check(conclusion, json!({"title": title, "summary": summary, "annotations": annotations}))
            .and(summarized)
    }
}

/// For a pull request, `GITHUB_SHA` is a merge commit, whose checks nobody sees.
fn pull_request_head(variables: &Variables) -> Option<String> {
    let event: Value =
        serde_json::from_slice(&std::fs::read(variables.get("GITHUB_EVENT_PATH")?).ok()?).ok()?;
    event["pull_request"]["head"]["sha"].as_str().map(str::to_owned)
}
