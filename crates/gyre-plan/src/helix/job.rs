//! The job that one inner build describes.

use std::path::PathBuf;

use gyre_core::job::{Job, Policy, Setup, SharedPayload, Shell, Source};
use gyre_core::queue::Queue;
use gyre_msbuild::{Project, full_path};

use super::dotnet_cli::Packages;
use super::labels::labels;
use super::read::{Metadata, Read, items, place};
use super::test_projects::TestProjects;
use super::work_item::{job_commands, work_item};
use crate::builder::JobBuilder;
use crate::{PlanError, retry_rules};
use gyre_core::check::is_url;

/// What the jobs of one plan need of .NET, looked up or published once for all of them.
#[derive(Default)]
pub(super) struct DotNet {
    packages: Packages,
    test_projects: TestProjects,
}

/// Takes the work items out of `build`, unless a hook may yet read them.
pub(super) fn describe(
    build: &mut Project,
    dotnet: &mut DotNet,
    warnings: &mut Vec<String>,
) -> Result<Job<Source>, PlanError> {
    warn_of_lost_work(build, warnings);
    let queue = queue(build, warnings)?;
    if build.flag("IncludeXHarnessCli", false)? {
        warnings.push(format!(
            "{}: IncludeXHarnessCli adds no payload; commands find `xharness` on the agent's PATH",
            build.place_of("IncludeXHarnessCli")
        ));
    }
    let mut setup = Setup::new(if build.flag("IsPosixShell", true)? { Shell::Posix } else { Shell::Cmd });
    setup.pre_commands = job_commands(&build.escaped_argument("HelixPreCommands")?);
    setup.executables = build.list("HelixExecutables");
    setup.post_commands = job_commands(&build.escaped_argument("HelixPostCommands")?);
    setup.policy = Policy {
        fail_on_test_failure: build.flag("FailOnTestFailure", true)?,
        fail_on_item_failure: build.flag("FailOnWorkItemFailure", true)?,
        retries_on_failure: build.number("MaxRetryCount")?,
        ..Policy::default()
    };
    if setup.policy.fail_on_test_failure {
        let expected = items(build, "AzurePipelinesExpectedTestFailure");
        setup.expected_failures = expected.map(|test| test.item.identity().to_string()).collect();
    }
    if let Some(file) = rules_file(build, warnings) {
        setup.retry_rules = Some(retry_rules::load(&file)?);
        setup.shared.push(SharedPayload { payload: Source::File(file), destination: String::new() });
    }
    let labels = labels(build, &queue)?;
    let mut job = JobBuilder::new(queue, labels, setup).map_err(|error| error.at(place(build.location())))?;

    for payload in items(build, "HelixCorrelationPayload") {
        let (source, folder) = correlation_payload(&payload)?;
        job.add_shared(source, &folder).map_err(|error| error.at(payload.place()))?;
    }
    dotnet.packages.add_to(&mut job, build)?;
    dotnet.test_projects.add_to(&mut job, build, warnings)?;
    super::xharness::add_to(&mut job, build, warnings)?;
    let is_read_later = build.has_own_targets_left();
    let work =
        if is_read_later { build.items("HelixWorkItem").to_vec() } else { build.take_items("HelixWorkItem") };
    for item in work {
        let item = Metadata { item: &item, base: build.directory() };
        job.add_item(work_item(&item, warnings)?).map_err(|error| error.at(item.place()))?;
    }
    Ok(job.finish())
}

/// MSBuild says nothing of a name that it took for a wildcard, or of a hook on a target that does not exist.
fn warn_of_lost_work(build: &Project, warnings: &mut Vec<String>) {
    for item_type in ["HelixWorkItem", "HelixCorrelationPayload", "XUnitProject", "MTPProject"] {
        warnings.extend(build.empty_wildcards(item_type).iter().map(|location| {
            format!("{}: this wildcard matches no file, so it adds no {item_type}. In a name, write %3F for `?` and %2A for `*`", place(location))
        }));
    }
    for (location, hooked) in build.hooks_in_file() {
        if hooked.iter().all(|target| !build.has_target(target) || target.eq_ignore_ascii_case("Restore")) {
            warnings.push(format!(
                "{}: this target hooks on to `{}`, which Gyre never runs",
                place(location),
                hooked.join(";")
            ));
        }
    }
}

/// As in Helix, a file that is not there means no rules.
fn rules_file(build: &Project, warnings: &mut Vec<String>) -> Option<PathBuf> {
    const NAMED: &str = "HelixTestConfigurationFilePath";
    if let Some(missing) = build.full_path(NAMED).filter(|file| !file.is_file()) {
        warnings.push(format!(
            "{}: {} does not exist, so its retry rules do not apply",
            build.place_of(NAMED),
            missing.display()
        ));
    }
    let usual = || Some(build.full_path("RepositoryEngineeringDir")?.join("test-configuration.json"));
    build.full_path(NAMED).or_else(usual).filter(|file| file.is_file())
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
