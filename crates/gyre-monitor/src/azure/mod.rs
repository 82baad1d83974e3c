//! Azure DevOps: a build's timeline, and a test run for each job.

mod attachments;
mod names;
mod results;
mod timeline;
mod upload;

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gyre_api::job::JobStatus;
use gyre_report::text;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use ureq::http::{Method, Uri};

use crate::http::{Http, escaped, repeat};
use crate::identity::{
    JOB, JOB_ATTEMPT, JOB_DISPLAY_NAME, PHASE, PHASE_ATTEMPT, STAGE, STAGE_ATTEMPT, number,
};
use crate::{Error, Farm, PipelineJob, Result, Service, Variables};

const RUNS_PER_PAGE: usize = 1000;
const TOKEN_HELP: &str = "check that the step maps SYSTEM_ACCESSTOKEN to $(System.AccessToken)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attachments {
    /// For tests that failed or passed on rerun.
    #[default]
    Failed,
    All,
    None,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub fully_qualified: bool,
    pub attachments: Attachments,
    /// The sender publishes. Runs then name its pipeline job, and an item with no tests gets a result too.
    pub inline: bool,
}

pub struct AzureDevOps {
    http: Http,
    /// Ends in `_apis`.
    api: String,
    tags_api: String,
    build: u32,
    stage: Option<String>,
    own_record: Option<String>,
    style: Style,
    /// Read once, before the first upload.
    earlier: Mutex<Option<Earlier>>,
}

/// What earlier monitors of the build left: the tags of complete runs, and the open runs by their comment.
struct Earlier {
    tags: Vec<String>,
    runs: HashMap<String, Run>,
}

#[derive(Deserialize)]
struct List<T> {
    value: Vec<T>,
}

#[derive(Clone, Deserialize)]
struct Run {
    id: i64,
    state: Option<String>,
    comment: Option<String>,
}

impl AzureDevOps {
    pub fn new(variables: &Variables, style: Style) -> Result<Self> {
        let token = variables
            .require("SYSTEM_ACCESSTOKEN")
            .map_err(|why| Error::Refused(format!("{why}; {TOKEN_HELP}")))?;
        let collection = variables.require("SYSTEM_TEAMFOUNDATIONCOLLECTIONURI")?.trim_end_matches('/');
        let api = format!(
            "{}/{}/_apis",
            collection.replace(' ', "%20"),
            escaped(variables.require("SYSTEM_TEAMPROJECT")?)
        );
        let build = variables.require("BUILD_BUILDID")?;
        let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!(":{token}")));
        Ok(Self {
            http: Http::new(
                vec![("authorization", credentials), ("accept", "application/json".into())],
                TOKEN_HELP,
            ),
            tags_api: on_results_host(&api).ok_or_else(|| {
                Error::Refused(format!("the collection `{collection}` is not an http or https URL"))
            })?,
            api,
            build: build
                .parse()
                .map_err(|_| Error::Refused(format!("the build id `{build}` is not a number")))?,
            stage: variables.get("SYSTEM_STAGENAME").map(str::to_owned),
            own_record: variables.get("SYSTEM_JOBID").map(str::to_owned),
            style,
            earlier: Mutex::default(),
        })
    }

    fn read_earlier(&self) -> Result<Earlier> {
        #[derive(Deserialize)]
        struct Tag {
            name: String,
        }
        let url =
            format!("{}/testresults/tags?buildId={}&api-version=7.1-preview.1", self.tags_api, self.build);
        let tags = self.http.get::<List<Tag>>(&url)?.value.into_iter().map(|tag| tag.name.to_lowercase());
        Ok(Earlier { tags: tags.collect(), runs: self.runs_by_comment()? })
    }

    fn runs_by_comment(&self) -> Result<HashMap<String, Run>> {
        let build = escaped(&format!("vstfs:///Build/Build/{}", self.build));
        let url = |page| {
            let paging = format!("$top={RUNS_PER_PAGE}&$skip={}", page * RUNS_PER_PAGE);
            format!("{}/test/runs?buildUri={build}&includeRunDetails=true&{paging}&api-version=7.1", self.api)
        };
        let runs = self.http.pages(RUNS_PER_PAGE, url, |page: List<Run>| page.value)?;
        Ok(runs.into_iter().filter_map(|run| Some((run.comment.clone()?, run))).collect())
    }

    fn create_run(&self, job: &JobStatus, comment: &str) -> Result<Run> {
        let mut run = json!({
            "name": text::clip(&run_name(job), 256),
            "automated": true,
            "build": {"id": self.build.to_string()},
            "state": "InProgress",
            "comment": comment,
        });
        if let Some(reference) = self.pipeline_reference(job).filter(|_| self.style.inline) {
            run["pipelineReference"] = reference;
        }
        repeat(|is_unsure| {
            match is_unsure
                .then(|| self.runs_by_comment())
                .transpose()?
                .and_then(|mut runs| runs.remove(comment))
            {
                Some(created) => Ok(created),
                None => {
                    self.http.send(Method::POST, &format!("{}/test/runs?api-version=7.1", self.api), &run)
                }
            }
        })
    }

    fn pipeline_reference(&self, job: &JobStatus) -> Option<Value> {
        let properties = &job.labels.properties;
        let part = |field: &str, name, attempt| {
            Some(json!({field: properties.get(name)?, "attempt": number(properties, attempt)?}))
        };
        Some(json!({
            "pipelineId": self.build,
            "stageReference": part("stageName", STAGE, STAGE_ATTEMPT)?,
            "phaseReference": part("phaseName", PHASE, PHASE_ATTEMPT)?,
            "jobReference": part("jobName", JOB, JOB_ATTEMPT)?,
        }))
    }
}

impl Service for AzureDevOps {
    fn pipeline(&self) -> Result<Option<Vec<PipelineJob>>> {
        let url = format!("{}/build/builds/{}/timeline?api-version=7.1-preview.2", self.api, self.build);
        let timeline: Option<timeline::Timeline> = self.http.get(&url)?;
        let timeline = timeline.filter(|timeline| !timeline.records.is_empty());
        timeline.map(|timeline| timeline.jobs(self.stage.as_deref(), self.own_record.as_deref())).transpose()
    }

    /// The tag comes last and says that all is there. Until then, the run's comment lets the next monitor go on with it.
    fn publish(&self, farm: &Farm, job: &JobStatus) -> Result<()> {
        let (tag, comment) = (format!("helixjob{}", job.id.simple()), format!("Gyre job {}", job.id));
        let begun = {
            let mut earlier = self.earlier.lock();
            // A job's sender may have published it since.
            let is_fresh = self.style.inline || !job.labels.properties.contains_key(crate::REPORTER_PROPERTY);
            let known = earlier.take().filter(|_| is_fresh).map_or_else(|| self.read_earlier(), Ok)?;
            let earlier = earlier.insert(known);
            if earlier.tags.contains(&tag) {
                return Ok(());
            }
            earlier.runs.get(&comment).cloned()
        };
        let is_resumed = begun.is_some();
        let run = begun.map_or_else(|| self.create_run(job, &comment), Ok)?;
        let url = format!("{}/test/runs/{}", self.api, run.id);
        if run.state.is_none_or(|state| !state.eq_ignore_ascii_case("Completed")) {
            upload::Upload::new(&self.http, farm, job.id, &url, is_resumed).send_job(self.style)?;
        }
        let completed = json!({"state": "Completed", "tags": [{"name": tag}]});
        repeat(|_| self.http.send::<IgnoredAny>(Method::PATCH, &format!("{url}?api-version=7.1"), &completed))
            .map(drop)
    }
}

fn run_name(job: &JobStatus) -> String {
    let property = |key| job.labels.properties.get(key).map(String::as_str);
    let sender = [property(STAGE), property(JOB_DISPLAY_NAME).or(property(JOB))];
    let words = sender.into_iter().flatten().chain(["run on", job.queue.as_str()]);
    property("TestRunName").map_or_else(|| words.collect::<Vec<_>>().join(" "), str::to_owned)
}

/// The hosted service answers for tags on a host of their own.
fn on_results_host(url: &str) -> Option<String> {
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")))?;
    let host = uri.host()?;
    let results_host = match host.to_lowercase().strip_suffix(".visualstudio.com") {
        Some(organization) => format!("{organization}.vstmr.visualstudio.com"),
        None if host.eq_ignore_ascii_case("dev.azure.com") => "vstmr.dev.azure.com".to_owned(),
        None => host.to_owned(),
    };
    Some(url.replacen(host, &results_host, 1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_hosted_service_has_a_results_host() {
        let moved = |url| super::on_results_host(url);
        assert_eq!(moved("https://dev.azure.com/acme/p").unwrap(), "https://vstmr.dev.azure.com/acme/p");
        assert_eq!(
            moved("https://acme.visualstudio.com/p").unwrap(),
            "https://acme.vstmr.visualstudio.com/p"
        );
        assert_eq!(moved("http://tfs:8080/main/p").unwrap(), "http://tfs:8080/main/p");
        assert_eq!(moved("acme/p"), None);
    }
}
