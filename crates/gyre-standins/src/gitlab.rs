//! GitLab's REST API: one pipeline's jobs.

use serde_json::{Value, json};

use crate::{Answer, Api, Request, TOKEN, require};

#[derive(Default)]
pub struct GitLab {
    /// Oldest first. One that a later job of its name repeats counts as retried.
    pub jobs: Vec<Value>,
}

impl Api for GitLab {
    fn variables(url: &str) -> Vec<(&'static str, String)> {
        vec![
            ("CI_API_V4_URL", format!("{url}/api/v4")),
            ("GYRE_GITLAB_TOKEN", TOKEN.into()),
            ("CI_PROJECT_ID", "5".into()),
            ("CI_PROJECT_PATH", "acme/app".into()),
            ("CI_COMMIT_REF_NAME", "main".into()),
            ("CI_PIPELINE_ID", "42".into()),
        ]
    }

    fn answer(&mut self, request: &Request) -> Answer {
        require(request.header("private-token") == TOKEN, 401, "401 Unauthorized")?;
        require(
            request.method == "GET" && request.path == "/api/v4/projects/5/pipelines/42/jobs",
            404,
            "404 Not found",
        )?;
        let mut jobs: Vec<&Value> = Vec::new();
        for job in self.jobs.iter().rev() {
            if request.parameter("include_retried") == "true"
                || jobs.iter().all(|later| later["name"] != job["name"])
            {
                jobs.push(job);
            }
        }
        Ok(json!(request.page(&jobs, 20)?))
    }
}
