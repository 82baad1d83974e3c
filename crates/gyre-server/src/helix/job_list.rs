//! From a Helix job list to Gyre's work items. Nothing here fetches a URL.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::http::Uri;
use gyre_api::{ErrorKind, Result};
use gyre_core::check;
use gyre_core::job::{Content, DEFAULT_TIMEOUT_SECONDS, Setup, SharedPayload, Shell, WorkItem};
use gyre_farm::{Farm, Staged, StagedName};
use serde::Deserialize;

use super::links::{BlobToken, blob_in};

/// Clients drop an item of this name from what they judge.
const RESERVED_NAME: &str = "HelixController Work Queueing";
const MAX_TIMEOUT_SECONDS: f64 = 365.0 * 86_400.0;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    work_item_id: String,
    command: String,
    payload_uri: Option<String>,
    timeout_in_seconds: Option<f64>,
    /// What older senders give in place of the next field.
    #[serde(default)]
    correlation_payload_uris: Vec<String>,
    #[serde(default)]
    correlation_payload_uris_with_destinations: BTreeMap<String, Option<String>>,
}

impl Entry {
    fn shared(&self) -> impl Iterator<Item = (&str, &str)> {
        let placed = self.correlation_payload_uris_with_destinations.iter();
        let placed = placed.map(|(url, folder)| (url.as_str(), folder.as_deref().unwrap_or_default()));
        self.correlation_payload_uris.iter().map(|url| (url.as_str(), "")).chain(placed)
    }
}

fn invalid<T>(message: impl ToString) -> Result<T> {
    Err(ErrorKind::Invalid.because(message))
}

/// The name and content of the upload that `url` stands for, or `None` if it is somebody else's URL. The host is not
/// looked at: a farm has many names, and the signature is the proof.
pub(super) fn upload_at(farm: &Farm, url: &str) -> Result<Option<(String, Staged)>> {
    // Senders leave spaces and letters outside ASCII as they are.
    let escaped = percent_encoding::utf8_percent_encode(url, const { &percent_encoding::CONTROLS.add(b' ') });
    let Ok(uri) = escaped.to_string().parse::<Uri>() else { return Ok(None) };
    let Some((container, name)) = blob_in(uri.path()) else { return Ok(None) };
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned();
    let unusable = |why: &str| {
        invalid(format!(
            "cannot use the upload {name:?}: {why}. Delete the sender's `.payload` files and send again"
        ))
    };
    let Query(token) = Query::<BlobToken>::try_from_uri(&uri).unwrap_or_default();
    match token.check_read(farm, container) {
        Err(error) if error.kind == ErrorKind::Forbidden => return unusable(&error.message),
        checked => checked?,
    }
    match farm.staged(StagedName { container, name: &name, block: "" })? {
        Some(file) => Ok(Some((name, file))),
        None => unusable("the server does not have it"),
    }
}

fn content(farm: &Farm, url: &str) -> Result<Content> {
    match upload_at(farm, url)? {
        Some((name, file)) => farm.unpack_staged(file.digest, &name).map(Content::Tree),
        None => Ok(Content::Url(url.to_owned())),
    }
}

pub(super) fn read(farm: &Farm, list: Staged, shell: Shell, limit: u64) -> Result<(Setup, Vec<WorkItem>)> {
    if list.size > limit {
        return invalid(format!("the job list is larger than the server's limit of {limit} bytes"));
    }
    let bytes = farm.store().read_blob(list.digest)?;
    let entries: Vec<Entry> = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .or_else(|error| invalid(format!("the job list is wrong: {error}")))?;
    let Some(first) = entries.first() else { return invalid("the job list has no work items") };
    let mut setup = Setup::new(shell);
    for (url, folder) in first.shared() {
        let (payload, destination) = (content(farm, url)?, check::relative_path(folder).or_else(invalid)?);
        setup.shared.push(SharedPayload { payload, destination });
    }
    let mut payloads = BTreeMap::new();
    let mut items = Vec::with_capacity(entries.len());
    for entry in &entries {
        let name = &entry.work_item_id;
        if name.eq_ignore_ascii_case(RESERVED_NAME) {
            return invalid(format!("Helix's clients would ignore the result of an item named {name:?}"));
        }
        if !entry.shared().eq(first.shared()) {
            return invalid(format!(
                "{name:?} has other correlation payloads than the job's first work item"
            ));
        }
        let mut item = WorkItem::new(name, command(&entry.command, shell));
        let timeout = entry.timeout_in_seconds.filter(|&seconds| seconds > 0.0);
        item.timeout_seconds = timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS);
        if let Some(url) = entry.payload_uri.as_deref().filter(|url| !url.is_empty()) {
            if !payloads.contains_key(url) {
                payloads.insert(url, content(farm, url)?);
            }
            item.payload = payloads.get(url).cloned();
        }
        items.push(item);
    }
    Ok((setup, items))
}

/// The SDK's command is the bare path of a script that it zips without the right to execute.
fn command(given: &str, shell: Shell) -> String {
    let (folder, file, runner) = match shell {
        Shell::Posix => ("$HELIX_CORRELATION_PAYLOAD/scripts/", "/execute.sh", "/bin/sh"),
        Shell::Cmd => (r"%HELIX_CORRELATION_PAYLOAD%\scripts\", r"\execute.cmd", "call"),
    };
    match given.strip_prefix(folder).and_then(|rest| rest.strip_suffix(file)) {
        Some(id) if id.bytes().all(|byte| byte.is_ascii_hexdigit()) => format!("{runner} \"{given}\""),
        _ => given.to_owned(),
    }
}
