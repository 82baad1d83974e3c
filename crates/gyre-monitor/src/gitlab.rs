//! GitLab CI: a pipeline's jobs. GitLab reads results from a JUnit file that the monitor's job leaves.

use std::collections::HashMap;

use serde::Deserialize;

use crate::http::{Http, escaped};
use crate::{Error, PipelineJob, Result, Service, Variables};

const PAGE: usize = 100;
const TOKEN_HELP: &str = "a job's own token cannot list the pipeline's jobs: set GYRE_GITLAB_TOKEN to one with the \
                          scope read_api, or run the monitor in the last stage with --after-pipeline";

pub struct GitLab {
    http: Http,
    /// `None` without a token.
    jobs_url: Option<String>,
    own_name: String,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    stage: String,
    status: String,
    #[serde(default)]
    allow_failure: bool,
}

impl GitLab {
    pub fn new(variables: &Variables) -> Result<Self> {
        let token = variables.get("GYRE_GITLAB_TOKEN");
        let url = |_| {
            let [project, pipeline] =
                ["CI_PROJECT_ID", "CI_PIPELINE_ID"].map(|name| variables.require(name).map(escaped));
            let api = variables.require("CI_API_V4_URL")?.trim_end_matches('/');
            Ok::<_, Error>(format!("{api}/projects/{}/pipelines/{}/jobs", project?, pipeline?))
        };
        Ok(Self {
            http: Http::new(
                Vec::from_iter(token.map(|token| ("private-token", token.to_owned()))),
                TOKEN_HELP,
            ),
            jobs_url: token.map(url).transpose()?,
            own_name: variables.require("CI_JOB_NAME")?.to_owned(),
        })
    }
}

impl Service for GitLab {
    fn pipeline(&self) -> Result<Option<Vec<PipelineJob>>> {
        let url = self.jobs_url.as_ref().ok_or_else(|| Error::Refused(TOKEN_HELP.to_owned()))?;
        let page = |page| format!("{url}?include_retried=true&per_page={PAGE}&page={}", page + 1);
        let mut jobs: Vec<Job> = self.http.pages(PAGE, page, |jobs| jobs)?;
        jobs.sort_by_key(|job| job.id);
        // The API does not give the order of stages, but their jobs are made in that order.
        let (mut stage_order, mut latest) = (HashMap::new(), HashMap::new());
        for job in &jobs {
            stage_order.entry(&job.stage).or_insert(job.id);
            latest.insert(&job.name, job);
        }
        let own = latest.get(&self.own_name);
        let own =
            own.ok_or_else(|| Error::Refused(format!("the pipeline has no job named `{}`", self.own_name)))?;
        // A later stage waits for the monitor.
        let is_awaited = |job: &&Job| {
            job.name != own.name
                && latest[&job.name].id == job.id
                && stage_order[&job.stage] <= stage_order[&own.stage]
        };
        let job = |job: &Job| {
            let has_failed = matches!(&*job.status, "failed" | "canceled");
            PipelineJob {
                name: job.name.clone(),
                finished: has_failed || matches!(&*job.status, "success" | "skipped" | "manual"),
                failed: has_failed && !job.allow_failure,
                ..PipelineJob::default()
            }
        };
        Ok(Some(jobs.iter().filter(is_awaited).map(job).collect()))
    }
}
