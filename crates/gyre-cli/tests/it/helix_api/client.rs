//! Makes the requests that Microsoft's clients make. It stands in for them.

use std::io::{Cursor, Write};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};
use zip::write::SimpleFileOptions;

use crate::farm::Farm;
use crate::support::{Running, eventually};

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.expect(200).text).unwrap()
    }

    #[track_caller]
    pub fn refusal(self, status: u16) -> String {
        text(&serde_json::from_str::<Value>(&self.expect(status).text).unwrap()["Message"]).to_owned()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    let agent = config.timeout_global(Some(Duration::from_secs(90))).build().new_agent();
    let request = Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let response = match method {
        "POST" | "PUT" => agent.run(request.body(body).unwrap()),
        _ => agent.run(request.body(()).unwrap()),
    };
    let (head, mut body) = response.unwrap().into_parts();
    let text = String::from_utf8_lossy(&body.read_to_vec().unwrap()).into_owned();
    Answer { status: head.status.as_u16(), headers: head.headers, text }
}

/// With no token.
pub fn fetch(url: &str) -> Answer {
    http("GET", url, &[], b"")
}

/// No file in it may be executed.
pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, SimpleFileOptions::default().unix_permissions(0o644)).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn entry(name: &str, command: &str) -> Value {
    json!({"WorkItemId": name, "Command": command, "PayloadUri": "", "TimeoutInSeconds": 300,
        "CorrelationPayloadUrisWithDestinations": {}})
}

pub fn start_agent(farm: &Farm) -> Running {
    Running::of(&mut farm.agent_command("machine", &[]))
}

pub struct Helix {
    pub base: String,
    token: Option<String>,
}

impl Helix {
    pub fn anonymous(farm: &Farm) -> Self {
        Self { base: farm.url.clone(), token: None }
    }

    pub fn new(farm: &Farm, role: &str, queue: &str) -> Self {
        let name = format!("{role}-{queue}");
        let made = farm.user.gyre(&["token", "create", &name, "--role", role, "--queue", queue]).expect(0);
        Self { token: Some(made.stdout.trim().to_owned()), ..Self::anonymous(farm) }
    }

    pub fn token(&self) -> &str {
        self.token.as_deref().unwrap()
    }

    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let joint = if path.contains('?') { '&' } else { '?' };
        let token = self.token.as_ref().map(|token| format!("token {token}"));
        let token = Vec::from_iter(token.iter().map(|token| ("authorization", token.as_str())));
        let url = format!("{}//api/{path}{joint}api-version=2019-06-17", self.base);
        http(method, &url, &[&token, headers].concat(), body)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, &[], b"")
    }

    pub fn post(&self, path: &str, key: &str, body: &Value) -> Answer {
        let headers = [("content-type", "application/json; charset=utf-8"), ("idempotency-key", key)];
        self.call("POST", path, &headers, body.to_string().as_bytes())
    }

    pub fn ask_for_container(&self, days: f64) -> Answer {
        self.post(
            "storage",
            "",
            &json!({"ExpirationInDays": days, "DesiredName": "joblists", "TargetQueue": "Q"}),
        )
    }

    pub fn container(&self) -> Container {
        Container(self.ask_for_container(30.0).json())
    }

    /// Uploads the list, and gives the body of the call that makes the job.
    pub fn request(&self, list: &[Value]) -> Value {
        let list = self.container().upload("job-list.json", json!(list).to_string().as_bytes());
        json!({"Type": "test/unit/", "ListUri": list, "QueueId": "q", "QueueAlias": "q", "DockerTag": "",
            "SourcePrefix": "pr", "TeamProject": "public", "Repository": "Acme/App", "Branch": "refs/pull/7/merge",
            "Properties": {"BuildId": "42", "System.StageName": "Test"}})
    }

    pub fn try_to_send(&self, list: &[Value]) -> Answer {
        self.post("jobs", "key", &self.request(list))
    }

    pub fn send(&self, list: &[Value]) -> String {
        text(&self.try_to_send(list).json()["Name"]).to_owned()
    }

    /// Polls as the SDK does, and gives the passed and failed items.
    pub fn wait(&self, job: &str) -> Value {
        eventually("the job", || self.get(&format!("jobs/{job}/details")).json().get("Finished").is_some());
        self.get(&format!("jobs/{job}/pf")).json()
    }
}

pub struct Container(pub Value);

impl Container {
    /// As senders put it together, but for the scheme.
    pub fn url(&self) -> String {
        let (account, name) = (text(&self.0["StorageAccountName"]), text(&self.0["ContainerName"]));
        format!("http://{account}.blob.core.windows.net/{name}")
    }

    pub fn reading(&self, name: &str) -> String {
        format!("{}/{name}{}", self.url(), text(&self.0["ReadToken"]))
    }

    pub fn writing(&self, name: &str) -> String {
        format!("{}/{name}{}", self.url(), text(&self.0["WriteToken"]))
    }

    pub fn put(&self, name: &str, content: &[u8]) -> Answer {
        http("PUT", &self.writing(name), &[("x-ms-blob-type", "BlockBlob"), ("if-none-match", "*")], content)
    }

    pub fn upload(&self, name: &str, content: &[u8]) -> String {
        self.put(name, content).expect(201);
        self.reading(name)
    }
}
