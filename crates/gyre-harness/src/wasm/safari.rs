//! Safari takes no page on its command line, so it is opened through WebDriver.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::exit::{Code, Context, Result, bail};
use crate::process::{self, Call, Child};

/// Dropping it closes the window, which belongs to the system and not to the driver's process tree.
pub struct Session {
    agent: ureq::Agent,
    url: String,
}

impl Session {
    pub fn open(driver: &Path, page: &str) -> Result<(Self, Child)> {
        let port = process::free_port()?;
        let child = process::start_server(Call::new(driver).args(["--port", &port.to_string()]), port)?;
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
        let sessions = format!("http://127.0.0.1:{port}/session");
        let wanted = json!({"browserName": "safari", "pageLoadStrategy": "none"});
        let made = post(&agent, &sessions, &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        let Some(id) = made["sessionId"].as_str() else {
            bail!(APP_LAUNCH_FAILURE, "safaridriver gave no session: {made}");
        };
        let session = Self { agent, url: format!("{sessions}/{id}") };
        post(&session.agent, &format!("{}/url", session.url), &json!({"url": page}))?;
        Ok((session, child))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(cause) = self.agent.delete(&self.url).call() {
            warning!("Cannot close Safari: {cause}");
        }
    }
}

fn post(agent: &ureq::Agent, url: &str, body: &Value) -> Result<Value> {
    let sent = agent.post(url).content_type("application/json").send(body.to_string());
    let text =
        sent.and_then(|response| response.into_body().read_to_string()).cannot("reach safaridriver")?;
    let value = serde_json::from_str::<Value>(&text).cannot("read safaridriver's answer")?["value"].take();
    match value["error"].as_str() {
        Some(error) => Err(Code::APP_LAUNCH_FAILURE.because(format!(
            "safaridriver: {error}: {}. Has `safaridriver --enable` been run?",
            value["message"]
        ))),
        None => Ok(value),
    }
}
