//! Finding an image on the machine, or pulling it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use uuid::Uuid;

use super::config::Config;
use super::engine::{Engine, escaped};
use crate::fault::Fault;

/// How long a pull may go without a word of progress.
const PULL_PATIENCE: Duration = Duration::from_secs(300);
const MAX_NAME_BYTES: usize = 1000;
/// What engines and registries say when no machine could have the image. Docker Hub answers for a missing
/// repository as it does for a private one.
const MISSING: [&str; 7] = [
    "manifest unknown",
    "name unknown",
    "no matching manifest",
    "invalid reference format",
    "pull access denied",
    "requested access to the resource is denied",
    "cannot be used on this platform",
];

pub(crate) struct Image {
    pub(super) name: String,
    pub(super) id: String,
    /// Empty for root.
    pub(super) user: String,
    pub(super) env: Vec<(OsString, OsString)>,
}

/// For each image, a lock on pulling it, and the last job that found it missing.
#[derive(Default)]
pub(super) struct Pulls(Mutex<HashMap<String, Arc<Mutex<Option<Missing>>>>>);

struct Missing {
    job: Uuid,
    reason: String,
}

impl Pulls {
    pub fn ensure(&self, engine: &Engine, name: &str, job: Uuid, deadline: Instant) -> Result<Image, Fault> {
        if !is_reference(name) {
            return Err(Fault::User(format!("{name:?} is not the name of an image, such as alpine:3.20")));
        }
        if let Some(image) = find(engine, name)? {
            return Ok(image);
        }
        let turn = self.0.lock().entry(name.to_owned()).or_default().clone();
        let late = || Fault::Machine(format!("set-up ran out of time while pulling {name}"));
        let mut missing = turn.try_lock_until(deadline).ok_or_else(late)?;
        if let Some(missing) = missing.as_ref().filter(|missing| missing.job == job) {
            return Err(Fault::User(missing.reason.clone()));
        }
        if let Some(image) = find(engine, name)? {
            return Ok(image);
        }
        tracing::info!(image = name, "pulling");
        if let Err(error) = pull(engine, name, deadline) {
            let reason = format!("cannot pull the image {name}: {error}");
            let is_missing = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput)
                || MISSING.iter().any(|sign| reason.contains(sign));
            if !is_missing {
                return Err(Fault::Machine(reason));
            }
            *missing = Some(Missing { job, reason: reason.clone() });
            return Err(Fault::User(reason));
        }
        find(engine, name)?
            .ok_or_else(|| Fault::Machine(format!("the pull of {name} ended without the image")))
    }
}

/// The engine checks the grammar. This only keeps a name from being more than a name in a request's path.
fn is_reference(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:/@[]".contains(&byte))
        && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
}

fn find(engine: &Engine, name: &str) -> Result<Option<Image>, Fault> {
    let found = match engine.call(&format!("GET /images/{name}/json"), &Value::Null) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            return Ok(None);
        }
        other => other?,
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let env = found["Config"]["Env"].as_array().into_iter().flatten();
    let env = env
        .filter_map(|pair| pair.as_str()?.split_once('='))
        .map(|(name, value)| (name.into(), value.into()));
    let (id, user) = (text(&found["Id"]), text(&found["Config"]["User"]));
    Ok(Some(Image { name: name.to_owned(), id, user, env: env.collect() }))
}

fn pull(engine: &Engine, name: &str, deadline: Instant) -> io::Result<()> {
    // Without a tag, the engine would pull them all.
    let tag = if name.rsplit('/').next().is_some_and(|last| last.contains(':')) { "" } else { "&tag=latest" };
    let login = Config::load()?.authorization(name)?;
    let header = login.map(|login| format!("X-Registry-Auth: {login}\r\n")).unwrap_or_default();
    let left = deadline.saturating_duration_since(Instant::now()) + Duration::from_secs(1);
    let engine = engine.with_patience(left.min(PULL_PATIENCE));
    let reply = engine.send(
        &format!("POST /images/create?fromImage={}{tag}", escaped(name)),
        &header,
        &Value::Null,
    )?;
    if reply.status != 200 {
        return engine.answer(reply).map(drop);
    }
    for line in reply.body.lines() {
        let progress: Value =
            serde_json::from_str(&line.map_err(|error| engine.trouble(error))?).unwrap_or_default();
        if let Some(error) = progress["errorDetail"]["message"].as_str().or(progress["error"].as_str()) {
            return Err(io::Error::other(error));
        }
        if Instant::now() > deadline {
            return Err(io::Error::other("set-up ran out of time"));
        }
    }
    Ok(())
}
