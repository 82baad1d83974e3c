//! GitHub's REST API: one workflow run's jobs, and check runs.

use serde_json::{Value, json};

use crate::{Answer, Api, Request, TOKEN, require, units};

#[derive(Default)]
pub struct GitHub {
    pub jobs: Vec<Value>,
    pub checks: Vec<Value>,
}

impl Api for GitHub {
    fn variables(url: &str) -> Vec<(&'static str, String)> {
        let variables = [
            ("GITHUB_API_URL", url),
            ("GITHUB_TOKEN", TOKEN),
            ("GITHUB_REPOSITORY", "acme/app"),
            ("GITHUB_REF", "refs/pull/7/merge"),
            ("GITHUB_SHA", "1111111111111111111111111111111111111111"),
            ("GITHUB_WORKFLOW", "CI"),
            ("GITHUB_RUN_ID", "42"),
            ("GITHUB_RUN_ATTEMPT", "1"),
        ];
        variables.map(|(name, value)| (name, value.to_owned())).into()
    }

    fn answer(&mut self, request: &Request) -> Answer {
        require(!request.header("user-agent").is_empty(), 403, "a request needs a User-Agent")?;
        require(request.header("authorization") == format!("Bearer {TOKEN}"), 401, "Bad credentials")?;
        let path = request.path.strip_prefix("/repos/acme/app/").unwrap_or_default();
        match (&*request.method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["actions", "runs", "42", "jobs"]) => {
                Ok(json!({"total_count": self.jobs.len(), "jobs": request.page(&self.jobs, 30)?}))
            }
            ("GET", ["commits", commit, "check-runs"]) => {
                let is_wanted =
                    |it: &&Value| it["head_sha"] == *commit && it["name"] == request.parameter("check_name");
                let checks: Vec<_> = self.checks.iter().filter(is_wanted).collect();
                Ok(json!({"total_count": checks.len(), "check_runs": request.page(&checks, 30)?}))
            }
            ("POST", ["check-runs"]) => {
                let check = request.json()?;
                require(is_valid(&check), 422, "Validation Failed")?;
                self.checks.push(check);
                Ok(json!({"id": self.checks.len()}))
            }
            _ => Err((404, "Not Found".into())),
        }
    }
}

fn is_valid(check: &Value) -> bool {
    let fits = |text: &Value, most: usize| text.as_str().is_some_and(|text| (1..=most).contains(&text.len()));
    let is_one_of = |value: &Value, choices: &[&str]| choices.iter().any(|choice| value == choice);
    let is_annotation = |it: &Value| {
        let is_line = |key: &str| it[key].as_u64().is_some_and(|line| line > 0);
        fits(&it["path"], 4096)
            && is_line("start_line")
            && is_line("end_line")
            && is_one_of(&it["annotation_level"], &["notice", "warning", "failure"])
            && fits(&it["message"], 64 << 10)
            && it["raw_details"].as_str().is_none_or(|text| text.len() <= 64 << 10)
            && it["title"].as_str().is_none_or(|text| units(text) <= 255)
    };
    let output = &check["output"];
    fits(&check["name"], 1000)
        && check["head_sha"].as_str().is_some_and(|commit| commit.len() == 40)
        && (check["status"] != "completed"
            || is_one_of(&check["conclusion"], &["success", "failure", "cancelled"]))
        && fits(&output["title"], 1024)
        && fits(&output["summary"], 65_535)
        && output["annotations"].as_array().is_none_or(|all| all.len() <= 50 && all.iter().all(is_annotation))
}
