//! Helix projects.
//!
//! The stand-in SDK (`sdk/`) runs a project once for each queue, and each build pauses where Helix would send
//! its job. What the properties and items of a paused build mean is decided here, in Rust.

mod dotnet;
mod dotnet_cli;
mod drop_in;
mod eval;
mod hooks;
mod host;
mod job;
mod labels;
mod read;
mod real_msbuild;
mod snapshot;
mod test_projects;
mod work_item;
mod xharness;

use std::path::Path;

use gyre_msbuild::{Engine, Level, Project};

pub use self::drop_in::{HandOver, install_sdk};
pub use self::eval::eval;
pub use self::hooks::{CompletedItem, HookOutput, Hooks};
use self::read::{Read, place};
use crate::{Plan, PlanError, Request, Sending};

impl From<gyre_msbuild::Error> for PlanError {
    fn from(error: gyre_msbuild::Error) -> Self {
        let help = "real MSBuild may understand this project: run it with --msbuild";
        let location = error.location.filter(|location| !location.is_in_sdk());
        Self {
            message: error.message,
            help: error.unsupported.then(|| help.into()),
            location: location.as_ref().map(place),
        }
    }
}

pub(crate) fn plan(path: &Path, request: &Request) -> Result<Plan, PlanError> {
    let mut globals = request.properties.clone();
    if !request.queues.is_empty() {
        let queues: Vec<_> =
            request.queues.iter().map(|queue| gyre_msbuild::escape(queue.as_str())).collect();
        globals.push(("GyreQueues".into(), queues.join(";")));
    }
    let mut engine = host::engine();
    if request.msbuild {
        return real_msbuild::plan(engine, path, &globals);
    }
    let builds = run_until_hand_over(&mut engine, path, &globals)?;
    describe(engine, builds, None)
}

/// The builds that reached the hand-over, each outer one after its inner ones.
fn run_until_hand_over(
    engine: &mut Engine,
    path: &Path,
    globals: &[(String, String)],
) -> Result<Vec<Project>, PlanError> {
    let mut root = engine.evaluate(path, globals)?;
    if is_outer(&root) && !root.has_own_targets_left() {
        // Nothing will read them, and there may be very many.
        root.take_items("HelixWorkItem");
    }
    // An error inside the stand-in SDK has no place that a user could look at.
    let start = place(root.location());
    let placed = |error| PlanError::from(error).at(start.clone());
    engine.build(&mut root, &[]).map_err(placed)?;
    if !root.is_paused() && root.has_target("Test") && !engine.has_paused() {
        engine.build(&mut root, &["Test".into()]).map_err(placed)?;
    }
    let mut builds = engine.take_paused();
    if root.is_paused() {
        builds.push(root);
    } else if builds.is_empty() && !root.has_target(host::HAND_OVER) {
        return Err(not_a_helix_project().at(start));
    }
    Ok(builds)
}

fn not_a_helix_project() -> PlanError {
    PlanError::new("this project does not use the Helix SDK, nor build a project that does")
        .help("start it with <Project Sdk=\"Microsoft.DotNet.Helix.Sdk\">")
}

fn is_outer(build: &Project) -> bool {
    build.property("GyreIsOuterBuild") == "true"
}

fn describe(
    mut engine: Engine,
    builds: Vec<Project>,
    msbuild: Option<real_msbuild::Waiting>,
) -> Result<Plan, PlanError> {
    let HookOutput { warnings, notes } = take_log(&mut engine, "planning");
    let mut plan = Plan { warnings, notes, ..Plan::default() };
    if let Some(outermost) = builds.last() {
        plan.sending = sending(outermost)?;
    }
    let mut hooks = Hooks::new(engine);
    let mut dotnet = job::DotNet::default();
    for mut build in builds {
        if is_outer(&build) {
            hooks.add_outer(build);
            continue;
        }
        let job = job::describe(&mut build, &mut dotnet, &mut plan.warnings)?;
        if job.items.is_empty() {
            plan.warnings.push(format!("the project has no work items for the queue `{}`", job.queue));
        } else {
            hooks.add_job(build, &job);
            plan.jobs.push(job);
        }
    }
    let mut seen = std::collections::HashSet::new();
    plan.warnings.retain(|warning| seen.insert(warning.clone()));
    plan.hooks = hooks.waiting_in(msbuild).if_needed();
    Ok(plan)
}

fn sending(build: &Project) -> Result<Sending, PlanError> {
    let sources = build.text("BUILD_SOURCESDIRECTORY").map(|root| format!("{root}/artifacts/helixresults"));
    Ok(Sending {
        wait: build.flag("WaitForWorkItemCompletion", true)?,
        fail_on_missing_queue: build.flag("FailOnMissingTargetQueue", true)?,
        cancel_on_interrupt: build.flag("CancelHelixJobsIfBuildCancelled", true)?,
        reporter: match build.text("EnableAzurePipelinesReporter") {
            _ if build.flag("EnableHelixJobMonitor", false)? => Some(false),
            said => said.map(|_| build.flag("EnableAzurePipelinesReporter", false)).transpose()?,
        },
        server: build.text("HelixBaseUri"),
        token: build.text("HelixAccessToken"),
        download_dir: (build.text("HelixResultsDestinationDir").or(sources))
            .map(|folder| gyre_msbuild::full_path(build.directory(), &folder)),
    })
}

/// `activity` is what ran the project's commands.
fn take_log(engine: &mut Engine, activity: &str) -> HookOutput {
    let mut output = HookOutput::default();
    for entry in engine.take_log() {
        let at = place(&entry.location);
        match entry.level {
            Level::Message => output.notes.push(entry.text),
            Level::Warning => output.warnings.push(format!("{at}: {}", entry.text)),
            // Only the program is shown: its arguments may hold a secret from the environment.
            Level::Command => {
                let program =
                    entry.text.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default();
                output.warnings.push(format!("{at}: {activity} ran the project's Exec task (`{program}`)"));
            }
        }
    }
    output
}
