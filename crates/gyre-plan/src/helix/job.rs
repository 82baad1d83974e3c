//! The job that one inner build describes.

use gyre_core::job::{Job, Policy, Setup, Shell, Source};
use gyre_core::queue::Queue;
use gyre_msbuild::{Project, full_path};

use super::labels::labels;
use super::read::{Metadata, Read, items, place};
use super::work_item::{job_commands, work_item};
use crate::PlanError;
use crate::check::{JobBuilder, is_url};

/// Items that select tests or change a verdict, and that would otherwise be skipped unseen.
const UNSUPPORTED_ITEMS: [&str; 8] = [
    "XHarnessApkToTest",
    "XHarnessAppBundleToTest",
    "XHarnessAndroidProject",
    "XHarnessAppleProject",
    "AzurePipelinesExpectedTestFailure",
    "XUnitProject",
    "MTPProject",
    "AdditionalDotNetPackage",
];

/// Takes the work items out of `build`, unless a hook may yet read them.
pub(super) fn describe(build: &mut Project, warnings: &mut Vec<String>) -> Result<Job<Source>, PlanError> {
    refuse_unsupported(build)?;
    let queue = queue(build, warnings)?;
    let mut setup = Setup::new(if build.flag("IsPosixShell", true)? { Shell::Posix } else { Shell::Cmd });
    setup.pre_commands = job_commands(&build.escaped_argument("HelixPreCommands")?);
    setup.post_commands = job_commands(&build.escaped_argument("HelixPostCommands")?);
    setup.policy = Policy {
        fail_on_test_failure: build.flag("FailOnTestFailure", true)?,
        fail_on_item_failure: build.flag("FailOnWorkItemFailure", true)?,
        retries_on_failure: build.number("MaxRetryCount")?,
        ..Policy::default()
    };
    let labels = labels(build, &queue)?;
    let mut job = JobBuilder::new(queue, labels, setup).map_err(|error| error.at(place(build.location())))?;

    for payload in items(build, "HelixCorrelationPayload") {
        let (source, folder) = correlation_payload(&payload)?;
        job.add_shared(source, &folder).map_err(|error| error.at(payload.place()))?;
    }
    let is_read_later = build.has_own_targets_left();
    let work =
        if is_read_later { build.items("HelixWorkItem").to_vec() } else { build.take_items("HelixWorkItem") };
    for item in work {
        let item = Metadata { item: &item, base: build.directory() };
        job.add_item(work_item(&item, warnings)?).map_err(|error| error.at(item.place()))?;
    }
    Ok(job.finish())
}

fn refuse_unsupported(build: &Project) -> Result<(), PlanError> {
    for item_type in UNSUPPORTED_ITEMS {
        if let Some(first) = items(build, item_type).next() {
            return Err(PlanError::new(format!("{item_type} items are not supported")).at(first.place()));
        }
    }
    for property in ["IncludeDotNetCli"] {
        if build.flag(property, false)? {
            return Err(PlanError::new(format!("{property} is not supported")).at(build.place_of(property)));
        }
    }
    Ok(())
}

fn queue(build: &Project, warnings: &mut Vec<String>) -> Result<Queue, PlanError> {
    let at = build.place_of("HelixTargetQueue");
    let has_list = build.text("HelixTargetQueues").is_some() || !build.items("HelixTargetQueue").is_empty();
    if has_list && build.property_location("HelixTargetQueue") != build.location() {
        warnings.push(format!(
            "{at}: the property HelixTargetQueue is set, so the project's other queues are not used"
        ));
    }
    let text = build.property("HelixTargetQueue");
    if text.contains(';') {
        return Err(PlanError::new(format!("HelixTargetQueue is `{text}`, but holds only one queue"))
            .help("put several queues in HelixTargetQueues")
            .at(at));
    }
    text.parse().map_err(|error: gyre_core::queue::BadQueue| PlanError::new(error.to_string()).at(at))
}

/// The payload, and its folder within the shared one.
fn correlation_payload(payload: &Metadata) -> Result<(Source, String), PlanError> {
    let mut folder = payload.text("Destination").unwrap_or_default();
    let identity = payload.item.identity();
    let path = full_path(payload.base, &identity);
    let source = if let Some(url) = payload.text("Uri").or(is_url(&identity).then(|| identity.to_string())) {
        Source::Url(url)
    } else if path.is_dir() {
        if let Some(name) = path.file_name()
            && payload.flag("IncludeDirectoryName", false)?
        {
            folder = format!("./{folder}/{}", name.to_string_lossy());
        }
        Source::Directory(path)
    } else if payload.flag("AsArchive", true)? {
        Source::Archive(path)
    } else {
        Source::File(path)
    };
    Ok((source, folder))
}
