//! What must hold of a job, whoever made it. The planner and the farm both ask.

use std::collections::BTreeMap;

use crate::job::{Content, Labels, MAX_ITEMS_PER_JOB, MAX_NAME_BYTES, Policy, Setup, WorkItem};
use crate::rules::RetryRules;

const MAX_TIMEOUT_DAYS: f64 = 365.0;
const MAX_ATTEMPTS: u32 = 100;
const MAX_LABEL_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub help: Option<&'static str>,
}

fn refuse<T>(message: String, help: Option<&'static str>) -> Result<T, Problem> {
    Err(Problem { message, help })
}

/// Checks a part of a job of `total` items, but not that names are unique.
pub fn job(total: usize, job_labels: &Labels, job_setup: &Setup, items: &[WorkItem]) -> Result<(), Problem> {
    item_count(total)?;
    labels(job_labels)?;
    setup(job_setup)?;
    if let Some(Err(error)) = job_setup.retry_rules.as_deref().map(RetryRules::parse) {
        return refuse(format!("the retry rules are wrong: {error}"), None);
    }
    for content in job_setup.payloads_with(items) {
        if let Content::Url(url) = content {
            download_url(url)?;
        }
    }
    items.iter().try_for_each(item)
}

pub fn labels(labels: &Labels) -> Result<(), Problem> {
    let Labels { project, source, kind, build, creator, properties } = labels;
    let named = [project, source, kind, build, creator];
    if named.iter().any(|label| label.len() > MAX_LABEL_BYTES) {
        return refuse(
            format!("a job's project, source, type, build or creator is longer than {MAX_LABEL_BYTES} bytes"),
            None,
        );
    }
    let pairs = properties.iter().flat_map(|(name, value)| [name, value]);
    named.into_iter().chain(pairs).try_for_each(|text| no_nul(text, "a label"))
}

pub fn setup<P>(setup: &Setup<P>) -> Result<(), Problem> {
    commands(setup.pre_commands.iter().chain(&setup.post_commands))?;
    environment(&setup.env)?;
    setup.shared.iter().try_for_each(|shared| relative_path(&shared.destination).map(drop))?;
    policy(&setup.policy)
}

pub fn item<P>(item: &WorkItem<P>) -> Result<(), Problem> {
    if item.name.trim().is_empty() {
        return refuse("a work item has an empty name".to_owned(), None);
    }
    if item.name.len() > MAX_NAME_BYTES {
        return refuse(format!("a work item's name is longer than {MAX_NAME_BYTES} bytes"), None);
    }
    no_nul(&item.name, "a work item's name")?;
    item_body(item).map_err(|problem| Problem {
        message: format!("work item `{}`: {}", item.name, problem.message),
        ..problem
    })
}

fn item_body<P>(item: &WorkItem<P>) -> Result<(), Problem> {
    if item.command.trim().is_empty() {
        return refuse("the command is empty".to_owned(), None);
    }
    let options = item.options();
    commands(options.pre_commands.iter().chain([&item.command]).chain(&options.post_commands))?;
    timeout(item.timeout_seconds)?;
    environment(&options.env)?;
    no_nul(item.suite(), "the suite's name")?;
    options
        .result_globs
        .iter()
        .chain(&options.download_files)
        .try_for_each(|path| relative_path(path).map(drop))
}

pub fn item_count(count: usize) -> Result<(), Problem> {
    if count > MAX_ITEMS_PER_JOB {
        let help = "run several tests in each item, or split the spec";
        return refuse(format!("a job may hold at most {MAX_ITEMS_PER_JOB} work items"), Some(help));
    }
    Ok(())
}

pub fn timeout(seconds: f64) -> Result<(), Problem> {
    if seconds > 0.0 && seconds <= MAX_TIMEOUT_DAYS * 86_400.0 {
        return Ok(());
    }
    refuse(
        format!("a timeout must be above zero and at most {MAX_TIMEOUT_DAYS} days, not {seconds} seconds"),
        None,
    )
}

pub fn policy(policy: &Policy) -> Result<(), Problem> {
    if !(1..=MAX_ATTEMPTS).contains(&policy.max_attempts) || policy.retries_on_failure >= MAX_ATTEMPTS {
        return refuse(format!("a work item must have from 1 to {MAX_ATTEMPTS} attempts"), None);
    }
    timeout(policy.wait_timeout_seconds)?;
    timeout(policy.setup_timeout_seconds)
}

/// A path that stays inside the folder it starts from, with `/` between its parts.
pub fn relative_path(typed: &str) -> Result<String, Problem> {
    no_nul(typed, "a path")?;
    let outside = || {
        let help = "write a relative path that does not climb out with `..`";
        refuse(format!("`{typed}` leads outside its folder"), Some(help))
    };
    let has_drive = matches!(typed.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    if typed.starts_with(['/', '\\']) || has_drive {
        return outside();
    }
    let mut parts = Vec::new();
    for part in typed.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." if parts.pop().is_none() => return outside(),
            ".." => {}
            _ => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| {
        !rest.is_empty() && ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    })
}

pub fn download_url(url: &str) -> Result<(), Problem> {
    no_nul(url, "a payload's URL")?;
    if is_url(url) {
        return Ok(());
    }
    // The query is left out, since it often holds a signature.
    let shown = url.split('?').next().unwrap_or_default();
    refuse(format!("the payload `{shown}` is not an http:// or https:// URL"), None)
}

fn commands<'a>(lines: impl IntoIterator<Item = &'a String>) -> Result<(), Problem> {
    lines.into_iter().try_for_each(|line| no_nul(line, "a command"))
}

fn environment(variables: &BTreeMap<String, String>) -> Result<(), Problem> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) {
            return refuse(format!("{name:?} cannot be the name of an environment variable"), None);
        }
        no_nul(value, "an environment variable")?;
    }
    Ok(())
}

fn no_nul(text: &str, what: &str) -> Result<(), Problem> {
    if text.contains('\0') {
        return refuse(format!("{what} holds a NUL character"), None);
    }
    Ok(())
}
