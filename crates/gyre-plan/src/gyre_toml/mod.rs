//! `gyre.toml`, as `docs/gyre-toml.md` describes it.

mod device;
mod item;
mod matrix;
mod node;
mod payload;
mod quote;
mod scope;

use std::collections::HashSet;
use std::path::Path;

use gyre_core::job::{Job, Labels, Policy, Setup, Shell, Source};
use gyre_core::queue::{self, Os, Platform, Queue};

use crate::builder::JobBuilder;
use crate::{Plan, PlanError, Request, Sending, read_text, retry_rules};
use gyre_core::check;
use item::Item;
use node::{Document, Node, each, entries};
use scope::Scope;

const KEYS: &[&str] = &[
    "queues",
    "shell",
    "pre_commands",
    "post_commands",
    "executables",
    "retry_rules",
    "download_dir",
    "vars",
    "env",
    "labels",
    "policy",
    "defaults",
    "shared",
    "item",
];
const LABEL_KEYS: &[&str] = &["project", "source", "type", "build", "creator", "properties"];
const POLICY_KEYS: &[&str] = &[
    "fail_on_test_failure",
    "fail_on_item_failure",
    "max_attempts",
    "retries_on_failure",
    "priority",
    "wait_timeout",
    "setup_timeout",
];
const DEFAULT_DOWNLOAD_DIR: &str = "gyre-downloads";

/// Where a key that was found in the wrong table should be.
fn home_of(key: &str) -> Option<&'static str> {
    let homes = [
        (item::KEYS, "in an [[item]], or in [defaults] for all items"),
        (KEYS, "at the top of the file, before the first [table]"),
        (LABEL_KEYS, "in [labels]"),
        (POLICY_KEYS, "in [policy]"),
    ];
    homes.into_iter().find(|(keys, _)| keys.contains(&key)).map(|(_, home)| home)
}

pub(crate) fn plan(path: &Path, request: &Request) -> Result<Plan, PlanError> {
    let text = read_text(path)?;
    let document = Document { path, text: &text };
    let parsed = document.parse()?;
    let root = document.root(&parsed).table(KEYS)?;

    let variables = scope::variables(root.get("vars"), &request.properties)?;
    let scope = Scope { variables: &variables, cell: &[] };
    let defaults = root.get("defaults").map(|table| table.table(item::KEYS)).transpose()?;
    let items = each(root.get("item"), |table| Item::read(table, defaults, scope, request.allow_empty))?;
    let jobs: Vec<_> = queues(root, scope, request)?
        .into_iter()
        .map(|queue| job(root, queue, &items, scope))
        .collect::<Result<_, _>>()?;

    let downloads =
        jobs.iter().flat_map(|job| &job.items).any(|item| !item.options().download_files.is_empty());
    let download_dir = match root.get("download_dir") {
        Some(folder) => Some(payload::path(folder, scope)?),
        None => downloads.then(|| root.spec_folder().join(DEFAULT_DOWNLOAD_DIR)),
    };
    scope.check_all_used()?;
    Ok(Plan { jobs, sending: Sending { download_dir, ..Sending::default() }, ..Plan::default() })
}

fn queues(root: Node, scope: Scope, request: &Request) -> Result<Vec<Queue>, PlanError> {
    let named = root.get("queues");
    let own =
        each(named, |node| scope.text(node)?.parse::<Queue>().map_err(|bad| node.error(bad.to_string())))?;
    let mut queues = match named {
        _ if !request.queues.is_empty() => request.queues.clone(),
        Some(node) if own.is_empty() => return Err(node.expected("a list of at least one queue")),
        Some(_) => own,
        None => vec![Queue::local()],
    };
    let mut seen = HashSet::new();
    queues.retain(|queue| seen.insert(queue.as_str().to_lowercase()));
    Ok(queues)
}

fn job(root: Node, queue: Queue, items: &[Item], scope: Scope) -> Result<Job<Source>, PlanError> {
    let shell = shell(root, &queue, scope)?;
    let mut env = scope.variables_as_environment();
    env.extend(scope.map(root.get("env"))?);
    let rules =
        |node: Node| retry_rules::load(&payload::path(node, scope)?).map_err(|error| node.place(error));
    let setup = Setup {
        shell,
        shared: Vec::new(),
        pre_commands: scope.commands(root.get("pre_commands"), shell)?,
        post_commands: scope.commands(root.get("post_commands"), shell)?,
        env,
        executables: node::each(root.get("executables"), |node| Ok(scope.glob(node)?.0))?,
        retry_rules: root.get("retry_rules").map(rules).transpose()?,
        expected_failures: Vec::new(),
        policy: policy(root.get("policy"), scope)?,
    };
    let mut job =
        JobBuilder::new(queue, labels(root.get("labels"), scope)?, setup).map_err(|e| root.place(e))?;
    each(root.get("shared"), |node| add_shared(&mut job, node, scope))?;
    items.iter().try_for_each(|item| item.add_to(&mut job, scope, shell))?;
    Ok(job.finish())
}

fn shell(root: Node, queue: &Queue, scope: Scope) -> Result<Shell, PlanError> {
    if let Some(node) = root.get("shell") {
        return match scope.text(node)?.to_ascii_lowercase().as_str() {
            "sh" => Ok(Shell::Posix),
            "cmd" => Ok(Shell::Cmd),
            _ => Err(node.expected(r#""sh" or "cmd""#)),
        };
    }
    let platform = if queue.key() == queue::LOCAL { Platform::host() } else { queue.platform() };
    Ok(if platform.os == Some(Os::Windows) { Shell::Cmd } else { queue.shell() })
}

fn add_shared(job: &mut JobBuilder, node: Node, scope: Scope) -> Result<(), PlanError> {
    let mut source = node;
    let mut destination = String::new();
    if node.value().is_table() {
        let table = node.table(&["payload", "destination"])?;
        source = table.get("payload").ok_or_else(|| table.error("this shared payload has no `payload`"))?;
        if let Some(folder) = table.get("destination") {
            destination = check::relative_path(&scope.text(folder)?).map_err(|error| folder.place(error))?;
        }
    }
    job.add_shared(payload::read(source, scope)?, &destination).map_err(|error| source.place(error))
}

fn labels(table: Option<Node>, scope: Scope) -> Result<Labels, PlanError> {
    let Some(table) = table.map(|table| table.table(LABEL_KEYS)).transpose()? else {
        return Ok(Labels::default());
    };
    let text = |key| table.get(key).map_or(Ok(String::new()), |node| scope.text(node));
    Ok(Labels {
        project: text("project")?,
        source: text("source")?,
        kind: text("type")?,
        build: text("build")?,
        creator: text("creator")?,
        properties: scope.map(table.get("properties"))?,
    })
}

fn policy(table: Option<Node>, scope: Scope) -> Result<Policy, PlanError> {
    let mut policy = Policy::default();
    for node in entries(table.map(|table| table.table(POLICY_KEYS)).transpose()?)? {
        match node.key {
            "fail_on_test_failure" => policy.fail_on_test_failure = scope.boolean(node)?,
            "fail_on_item_failure" => policy.fail_on_item_failure = scope.boolean(node)?,
            "max_attempts" => policy.max_attempts = scope.integer(node)?,
            "retries_on_failure" => policy.retries_on_failure = scope.integer(node)?,
            "priority" => policy.priority = scope.integer(node)?,
            "wait_timeout" => policy.wait_timeout_seconds = scope.seconds(node)?,
            _ => policy.setup_timeout_seconds = scope.seconds(node)?,
        }
        check::policy(&policy).map_err(|error| node.place(error))?;
    }
    Ok(policy)
}
