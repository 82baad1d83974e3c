//! Azure DevOps 7.1: one build's timeline, test runs, results, attachments and tags.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Answer, Api, Request, TOKEN, require, units};

const BUILD: &str = "42";
const ROOT: &str = "/acme/my%20project/_apis/";
const OUTCOMES: [&str; 7] =
    ["None", "Passed", "Failed", "Inconclusive", "Timeout", "NotExecuted", "NotApplicable"];
const FIRST_RESULT: usize = 100_000;

pub struct Azure {
    /// The timeline's records.
    pub records: Vec<Value>,
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Run {
    pub name: String,
    pub automated: bool,
    pub build: Value,
    pub state: String,
    pub comment: Option<String>,
    pub pipeline_reference: Option<Value>,
    #[serde(skip)]
    pub tags: Vec<String>,
    #[serde(skip)]
    pub results: Vec<TestResult>,
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

/// A result or a sub-result.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TestResult {
    pub test_case_title: String,
    pub automated_test_name: String,
    pub automated_test_storage: String,
    pub automated_test_type: String,
    pub priority: i32,
    pub state: String,
    pub display_name: String,
    pub comment: String,
    pub outcome: String,
    pub duration_in_ms: i64,
    pub error_message: String,
    pub stack_trace: String,
    pub result_group_type: String,
    pub sub_results: Vec<TestResult>,
    pub custom_fields: Vec<Value>,
    #[serde(skip)]
    pub id: usize,
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug)]
pub struct Attachment {
    pub name: String,
    pub text: String,
}

type Checked<T> = Result<T, (u16, String)>;

impl Default for Azure {
    /// A stage `Test` with a finished job `Build` and the running monitor, and a later stage that waits.
    fn default() -> Self {
        let record = |id: &str, parent: Option<&str>, kind: &str, name: &str, state: &str| {
            let reference = if kind == "Job" { "__default" } else { name };
            json!({"id": id, "parentId": parent, "type": kind, "name": name, "refName": reference, "state": state})
        };
        let records = vec![
            record("test", None, "Stage", "Test", "inProgress"),
            record("build-phase", Some("test"), "Phase", "Build", "completed"),
            record("build", Some("build-phase"), "Job", "Build", "completed"),
            record("monitor-phase", Some("test"), "Phase", "HelixJobMonitor", "inProgress"),
            record("monitor", Some("monitor-phase"), "Job", "Monitor the farm", "inProgress"),
            record("deploy", None, "Stage", "Deploy", "pending"),
            record("deploy-phase", Some("deploy"), "Phase", "Deploy", "pending"),
        ];
        Self { records, runs: Vec::new() }
    }
}

impl Azure {
    /// Changes the record of the job `Build`.
    pub fn set_build_job(&mut self, state: &str, result: Option<&str>) {
        let record = self.records.iter_mut().filter(|record| record["id"] == "build");
        record.for_each(|record| (record["state"], record["result"]) = (state.into(), result.into()));
    }
}

impl Api for Azure {
    fn variables(url: &str) -> Vec<(&'static str, String)> {
        let fixed = [
            ("SYSTEM_ACCESSTOKEN", TOKEN),
            ("SYSTEM_TEAMPROJECT", "my project"),
            ("SYSTEM_STAGENAME", "Test"),
            ("SYSTEM_STAGEATTEMPT", "1"),
            ("BUILD_BUILDID", BUILD),
            ("BUILD_REASON", "PullRequest"),
            ("BUILD_REPOSITORY_NAME", "acme/app"),
            ("BUILD_SOURCEBRANCH", "refs/pull/7/merge"),
        ];
        let collection = ("SYSTEM_TEAMFOUNDATIONCOLLECTIONURI", format!("{url}/acme/"));
        fixed.map(|(name, value)| (name, value.to_owned())).into_iter().chain([collection]).collect()
    }

    fn answer(&mut self, request: &Request) -> Answer {
        let credentials =
            request.header("authorization").strip_prefix("Basic ").map(|it| BASE64_STANDARD.decode(it));
        let is_known =
            matches!(credentials, Some(Ok(pair)) if pair.ends_with(format!(":{TOKEN}").as_bytes()));
        require(is_known, 203, "sign in")?;
        require(request.parameter("api-version").starts_with("7.1"), 400, "no api-version")?;
        let path = request.path.strip_prefix(ROOT).unwrap_or_default().to_lowercase();
        match (&*request.method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["build", "builds", BUILD, "timeline"]) => Ok(json!({"records": self.records})),
            ("GET", ["testresults", "tags"]) => {
                require(
                    request.parameter("api-version").contains("preview"),
                    400,
                    "this route is a preview",
                )?;
                require(request.parameter("buildId") == BUILD, 404, "no such build")?;
                Ok(list(self.runs.iter().flat_map(|run| &run.tags).map(|tag| json!({"name": tag}))))
            }
            ("GET", ["test", "runs"]) => {
                require(
                    request.parameter("buildUri") == format!("vstfs:///Build/Build/{BUILD}"),
                    404,
                    "no such build",
                )?;
                let is_detailed = request.parameter("includeRunDetails") == "true";
                let runs = (1..).zip(&self.runs).map(|(id, run): (usize, _)| {
                    json!({"id": id, "state": run.state, "comment": run.comment.as_ref().filter(|_| is_detailed)})
                });
                Ok(list(runs.skip(request.number("$skip", 0)?).take(request.number("$top", usize::MAX)?)))
            }
            ("POST", ["test", "runs"]) => {
                let run: Run = request.json()?;
                require((1..=256).contains(&units(&run.name)) && run.automated, 400, "bad run")?;
                require(run.build == json!({"id": BUILD}), 404, "no such build")?;
                self.runs.push(run);
                Ok(json!({"id": self.runs.len(), "state": "InProgress"}))
            }
            (_, ["test", "runs", id, rest @ ..]) => numbered(&mut self.runs, id, 1)?.answer(request, rest),
            _ => Err((404, "no such route".into())),
        }
    }
}

impl Run {
    fn answer(&mut self, request: &Request, path: &[&str]) -> Answer {
        match (&*request.method, path) {
            ("PATCH", []) => {
                let change: Value = request.json()?;
                // A tag that is not an object is dropped without a word.
                for tag in
                    change["tags"].as_array().into_iter().flatten().filter_map(|tag| tag["name"].as_str())
                {
                    require(
                        tag.len() <= 50 && tag.chars().all(|c| c.is_ascii_alphanumeric()),
                        400,
                        "bad tag",
                    )?;
                    self.tags.retain(|known| known != tag);
                    self.tags.push(tag.to_owned());
                }
                self.state = change["state"].as_str().unwrap_or(&self.state).to_owned();
                Ok(json!({"state": self.state}))
            }
            ("POST", ["results"]) => {
                require(self.state == "InProgress", 400, "the run is closed")?;
                let mut batch: Vec<TestResult> = request.json()?;
                let mut nodes = 0;
                for (id, result) in (FIRST_RESULT + self.results.len()..).zip(&mut batch) {
                    let is_named =
                        !result.test_case_title.is_empty() && !result.automated_test_name.is_empty();
                    require(
                        is_named && result.state == "Completed",
                        400,
                        "a result lacks its name or state",
                    )?;
                    let mut below = 0;
                    result.check(0, &mut below)?;
                    (result.id, nodes) = (id, nodes + 1 + below);
                }
                require(!batch.is_empty() && nodes <= 1000, 400, "a batch holds 1 to 1000 results")?;
                let reply = list(batch.iter().map(TestResult::ids));
                self.results.extend(batch);
                Ok(reply)
            }
            ("GET", ["results"]) => {
                let top = request.number("$top", 1000)?;
                require(top <= 1000, 400, "$top is over 1000")?;
                let page = self.results.iter().skip(request.number("$skip", 0)?).take(top);
                Ok(list(page.map(|result| json!({"id": result.id}))))
            }
            ("GET", ["results", id]) => {
                let result = numbered(&mut self.results, id, FIRST_RESULT)?;
                let is_detailed = request.parameter("detailsToInclude").eq_ignore_ascii_case("subResults");
                Ok(if is_detailed { result.ids() } else { json!({"id": result.id}) })
            }
            (_, ["results", id, "attachments"]) => {
                let result = numbered(&mut self.results, id, FIRST_RESULT)?;
                let holder = result.find(request.number("testSubResultId", result.id)?);
                attachments(&mut holder.ok_or((404, "no such sub-result".to_owned()))?.attachments, request)
            }
            (_, ["attachments"]) => attachments(&mut self.attachments, request),
            _ => Err((404, "no such route".into())),
        }
    }
}

impl TestResult {
    /// Also numbers the sub-results.
    fn check(&mut self, depth: usize, count: &mut usize) -> Checked<()> {
        require(depth <= 3 && OUTCOMES.contains(&&*self.outcome), 400, "too deep, or a bad outcome")?;
        require(
            units(&self.comment).max(units(&self.stack_trace)) <= 1000,
            400,
            "a comment or stack is too long",
        )?;
        let is_group = matches!(&*self.result_group_type, "rerun" | "dataDriven");
        require(is_group != self.sub_results.is_empty(), 400, "the group type does not fit")?;
        let is_known = |field: &Value| match field["fieldName"].as_str() {
            Some("AttemptId") => field["value"].is_i64(),
            name => name == Some("IsTestResultFlaky") && field["value"].is_boolean(),
        };
        require(self.custom_fields.iter().all(is_known), 400, "an unknown custom field")?;
        for sub in &mut self.sub_results {
            require(!sub.display_name.is_empty() && sub.test_case_title.is_empty(), 400, "a bad sub-result")?;
            *count += 1;
            sub.id = *count;
            sub.check(depth + 1, count)?;
        }
        Ok(())
    }

    fn ids(&self) -> Value {
        match &self.sub_results[..] {
            [] => json!({"id": self.id}),
            subs => json!({"id": self.id, "subResults": Value::from_iter(subs.iter().map(Self::ids))}),
        }
    }

    fn find(&mut self, id: usize) -> Option<&mut Self> {
        if self.id == id { Some(self) } else { self.sub_results.iter_mut().find_map(|sub| sub.find(id)) }
    }
}

fn list(entries: impl Iterator<Item = Value>) -> Value {
    let entries: Vec<_> = entries.collect();
    json!({"count": entries.len(), "value": entries})
}

fn numbered<'a, T>(all: &'a mut [T], id: &str, first: usize) -> Checked<&'a mut T> {
    let found = id.parse::<usize>().ok().and_then(|id| all.get_mut(id.checked_sub(first)?));
    found.ok_or((404, format!("nothing has the id {id}")))
}

fn attachments(held: &mut Vec<Attachment>, request: &Request) -> Answer {
    if request.method == "GET" {
        return Ok(list(held.iter().map(|attachment| json!({"fileName": attachment.name}))));
    }
    let body: Value = request.json()?;
    let name = body["fileName"].as_str().unwrap_or_default().to_owned();
    let bytes = BASE64_STANDARD.decode(body["stream"].as_str().unwrap_or_default()).unwrap_or_default();
    require(!name.is_empty() && !name.contains([':', '/', '\\']), 400, "a bad file name")?;
    require((1..=75 << 20).contains(&bytes.len()), 400, "a bad stream")?;
    held.push(Attachment { name, text: String::from_utf8_lossy(&bytes).into_owned() });
    Ok(json!({"id": held.len()}))
}
