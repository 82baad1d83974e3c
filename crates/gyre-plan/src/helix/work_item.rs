//! `HelixWorkItem`, and lists of commands.

use gyre_core::job::{DEFAULT_TIMEOUT_SECONDS, ItemOptions, Source, WorkItem};
use gyre_msbuild::{TYPED_PAIR, unescape};

use super::read::{Metadata, Read, entries};
use crate::PlanError;

pub(super) fn work_item(item: &Metadata, warnings: &mut Vec<String>) -> Result<WorkItem<Source>, PlanError> {
    let name = item.item.identity();
    let Some(command) = item.text("Command") else {
        return Err(PlanError::new(format!("the work item `{name}` has no Command")).at(item.place()));
    };
    let mut work = WorkItem::new(name, command);
    work.timeout_seconds = item.timeout("Timeout", warnings)?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    work.payload = (item.text("PayloadUri").map(Source::Url))
        .or_else(|| item.full_path("PayloadDirectory").map(Source::Directory))
        .or_else(|| item.full_path("PayloadArchive").map(Source::Archive));
    let codes = |list: &str| entries(&list.replace(',', ";")).map(|code| code.parse().ok()).collect();
    work.set_options(ItemOptions {
        pre_commands: item_commands(&item.item.escaped_metadata("PreCommands", item.base)),
        post_commands: item_commands(&item.item.escaped_metadata("PostCommands", item.base)),
        expected_exit_code: item.number("ExpectedExitCode")?,
        test_failure_exit_codes: item
            .parsed("TestFailureExitCodes", "a list of exit codes", codes)?
            .unwrap_or_default(),
        result_globs: item.list("ResultFiles"),
        expects_results: item.flag("ExpectTestResults", false)?,
        read_payload_results: item.flag("ReadPayloadResults", false)?,
        suite: item.text("Suite"),
        download_files: item.list("DownloadFilesFromResults"),
        ..ItemOptions::default()
    });
    Ok(work)
}

/// Splits `HelixPreCommands` or `HelixPostCommands`. A typed `;;`, or `%3B`, is a literal `;`.
pub(super) fn job_commands(escaped: &str) -> Vec<String> {
    let commands = escaped.replace(TYPED_PAIR, "%3B");
    entries(&commands).map(|command| unescape(command).into_owned()).collect()
}

/// Splits `PreCommands` or `PostCommands`. Helix unescapes these first, so only a doubled `%3B` is literal.
fn item_commands(escaped: &str) -> Vec<String> {
    if escaped.is_empty() {
        return Vec::new();
    }
    job_commands(&escaped.replace("%3b", "%3B").replace("%3B%3B", TYPED_PAIR).replace("%3B", ";"))
}
