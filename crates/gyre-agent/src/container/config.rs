//! The machine's Docker settings: where the engine is, and the credentials for registries.

use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde::Deserialize;
use serde_json::{Value, json};

const DEFAULT_SOCKET: &str = "/var/run/docker.sock";
const HUB: &str = "index.docker.io";
/// The name under which Docker Hub's credentials are filed.
const HUB_KEY: &str = "https://index.docker.io/v1/";
const HELPER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Config {
    auths: HashMap<String, Login>,
    creds_store: String,
    cred_helpers: HashMap<String, String>,
    current_context: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn folder() -> Option<PathBuf> {
    variable("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")))
}

/// The engine's address, in the form of `DOCKER_HOST`.
pub(super) fn host() -> String {
    variable("DOCKER_HOST").or_else(host_of_context).unwrap_or_else(|| {
        let runtime = variable("XDG_RUNTIME_DIR").map(PathBuf::from);
        let rootless =
            runtime.iter().flat_map(|dir| [dir.join("docker.sock"), dir.join("podman/podman.sock")]);
        let socket = rootless.chain([DEFAULT_SOCKET.into()]).find(|socket| socket.exists());
        format!("unix://{}", socket.unwrap_or(DEFAULT_SOCKET.into()).display())
    })
}

fn host_of_context() -> Option<String> {
    let name = variable("DOCKER_CONTEXT").or_else(|| Some(Config::load().ok()?.current_context))?;
    fs::read_dir(folder()?.join("contexts/meta")).ok()?.find_map(|entry| {
        let meta: Value =
            serde_json::from_slice(&fs::read(entry.ok()?.path().join("meta.json")).ok()?).ok()?;
        meta["Endpoints"]["docker"]["Host"].as_str().filter(|_| meta["Name"] == name).map(str::to_owned)
    })
}

impl Config {
    pub fn load() -> io::Result<Self> {
        let Some(path) = folder().map(|folder| folder.join("config.json")).filter(|path| path.exists())
        else {
            return Ok(Self::default());
        };
        let read = fs::read(&path).and_then(|bytes| match encoding_rs::UTF_8.decode(&bytes).0.trim() {
            "" => Ok(Self::default()),
            // The parser's own words could quote a password.
            text => serde_json::from_str(text)
                .map_err(|error| io::Error::other(format!("line {} is malformed", error.line()))),
        });
        read.map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
    }

    /// The value of the `X-Registry-Auth` header for pulling `image`, if the machine has credentials for it.
    pub fn authorization(&self, image: &str) -> io::Result<Option<String>> {
        let registry = registry_of(image);
        let server = if registry == HUB { HUB_KEY } else { registry };
        let helper = filed_under(&self.cred_helpers, registry).unwrap_or(&self.creds_store);
        let kept = if helper.is_empty() { None } else { ask_helper(helper, server)? };
        let Some(login) = kept.as_ref().or(filed_under(&self.auths, registry)) else { return Ok(None) };
        let malformed = |_| io::Error::other(format!("Docker's saved login for {registry} is not base64"));
        let pair = String::from_utf8_lossy(&STANDARD.decode(&login.auth).map_err(malformed)?).into_owned();
        let (username, password) = pair.split_once(':').unwrap_or((&login.username, &login.password));
        let header = json!({
            "username": username, "password": password, "identitytoken": login.identitytoken, "serveraddress": server,
        });
        Ok(Some(URL_SAFE.encode(header.to_string())))
    }
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some((first, _)) if first != "docker.io" && (first.contains(['.', ':']) || first == "localhost") => {
            first
        }
        _ => HUB,
    }
}

/// Keys are host names, or URLs on them.
fn filed_under<'a, T>(entries: &'a HashMap<String, T>, registry: &str) -> Option<&'a T> {
    let names_it =
        |key: &str| key.split_once("://").map_or(key, |(_, rest)| rest).split('/').next() == Some(registry);
    entries.get(registry).or_else(|| entries.iter().find(|(key, _)| names_it(key)).map(|(_, entry)| entry))
}

fn ask_helper(helper: &str, server: &str) -> io::Result<Option<Login>> {
    let program = format!("docker-credential-{helper}");
    let failed =
        |error: String| io::Error::other(format!("{program} gave no credentials for {server}: {error}"));
    let (succeeded, answer) = run_helper(&program, server).map_err(|error| failed(error.to_string()))?;
    if !succeeded {
        return if answer.contains("credentials not found") {
            Ok(None)
        } else {
            Err(failed(answer.trim().to_owned()))
        };
    }
    let answer: Value =
        serde_json::from_str(&answer).map_err(|_| failed("its answer is not JSON".to_owned()))?;
    let [username, secret] =
        ["Username", "Secret"].map(|key| answer[key].as_str().unwrap_or_default().to_owned());
    Ok(Some(if username == "<token>" {
        Login { identitytoken: secret, ..Login::default() }
    } else {
        Login { username, password: secret, ..Login::default() }
    }))
}

fn run_helper(program: &str, server: &str) -> io::Result<(bool, String)> {
    // Not a pipe, which a daemon that the helper starts would hold open.
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(program);
    let mut child =
        command.arg("get").stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(Stdio::null()).spawn()?;
    // A helper that does not listen may still answer.
    let _ = child.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
    let begun = Instant::now();
    while child.try_wait()?.is_none() {
        if begun.elapsed() > HELPER_PATIENCE {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other(format!("it did not answer in {HELPER_PATIENCE:?}")));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut answer = String::new();
    output.rewind().and_then(|()| output.read_to_string(&mut answer))?;
    Ok((child.wait()?.success(), answer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let login = |pair: &str| json!({"auth": STANDARD.encode(pair)});
        let auths = json!({HUB_KEY: login("hub:x"), "https://r.example/v2/": login("r:a:b"), "localhost:5000": login("near:x")});
        let config: Config = serde_json::from_value(json!({"auths": auths})).unwrap();
        let sent = |image| -> Option<Value> {
            serde_json::from_slice(&URL_SAFE.decode(config.authorization(image).unwrap()?).unwrap()).ok()
        };
        for image in ["alpine:3.9", "team/tool", "docker.io/library/alpine"] {
            assert_eq!(sent(image).unwrap()["username"], "hub");
        }
        assert_eq!(sent("r.example/a/b:1").unwrap()["password"], "a:b");
        assert_eq!(sent("localhost:5000/a").unwrap()["username"], "near");
        for image in ["localhost/a", "r.example:444/a", "r.example.test/a"] {
            assert_eq!(sent(image), None);
        }
    }
}
