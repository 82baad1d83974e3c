//! `XUnitProject` and `MTPProject`: each is published by `dotnet`, and becomes one work item.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use gyre_core::job::{Source, WorkItem};
use gyre_msbuild::{Project, full_path};

use super::dotnet;
use super::read::{Metadata, Read, entries, items, place};
use super::work_item::work_item;
use crate::PlanError;
use crate::builder::JobBuilder;
use gyre_core::check::is_url;

const RUNNER_FOLDER: &str = "xunit-runner";

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    XUnit,
    Platform,
}

impl Runner {
    /// What its item type, properties and targets start with.
    fn prefix(self) -> &'static str {
        if self == Self::XUnit { "XUnit" } else { "MTP" }
    }

    /// xUnit's console exits with 1 if tests failed, and the testing platform with 2.
    fn failure_code(self) -> i32 {
        if self == Self::XUnit { 1 } else { 2 }
    }
}

#[derive(Clone)]
struct Published {
    folder: PathBuf,
    assembly: String,
}

#[derive(Default)]
pub(super) struct TestProjects {
    /// Each project, with each set of properties that it was published with.
    published: HashMap<PathBuf, HashMap<BTreeMap<String, String>, Published>>,
}

impl TestProjects {
    pub fn add_to(
        &mut self,
        job: &mut JobBuilder,
        build: &Project,
        warnings: &mut Vec<String>,
    ) -> Result<(), PlanError> {
        if let Some(first) = items(build, "XUnitProject").next() {
            job.add_shared(xunit_runner(build), RUNNER_FOLDER).map_err(|error| error.at(first.place()))?;
        }
        for runner in [Runner::Platform, Runner::XUnit] {
            for project in items(build, &format!("{}Project", runner.prefix())) {
                warn_of_early_hooks(build, runner, warnings);
                let added =
                    self.work_item(build, &project, runner, warnings).and_then(|item| job.add_item(item));
                added.map_err(|error| error.at(project.place()))?;
            }
        }
        Ok(())
    }

    fn work_item(
        &mut self,
        build: &Project,
        project: &Metadata,
        runner: Runner,
        warnings: &mut Vec<String>,
    ) -> Result<WorkItem<Source>, PlanError> {
        let timeout = build.timeout(&format!("{}WorkItemTimeout", runner.prefix()), warnings)?;
        let Published { folder, assembly } = self.publish(build, project, runner)?;
        let item =
            project.item.named(&assembly).with("Command", &command(build, project, runner, &assembly)?);
        let mut work = work_item(&Metadata { item: &item, base: project.base }, warnings)?;
        work.payload = Some(Source::Directory(folder));
        work.timeout_seconds = timeout.unwrap_or(work.timeout_seconds);
        let mut options = work.options().clone();
        // The platform writes results only if the project has a reporter and turns it on.
        let reports = runner == Runner::XUnit || work.command.contains("--report-");
        options.expects_results = project.flag("ExpectTestResults", reports)?;
        if options.test_failure_exit_codes.is_empty() {
            options.test_failure_exit_codes.push(runner.failure_code());
        }
        work.set_options(options);
        Ok(work)
    }

    fn publish(
        &mut self,
        build: &Project,
        project: &Metadata,
        runner: Runner,
    ) -> Result<Published, PlanError> {
        let path = full_path(project.base, &project.item.identity());
        if !path.is_file() {
            return Err(PlanError::new(format!("the test project {} does not exist", path.display())));
        }
        let mut properties = properties(build, project, runner)?;
        let variants = self.published.entry(path.clone()).or_default();
        if let Some(published) = variants.get(&properties) {
            return Ok(published.clone());
        }
        let key = properties.clone();
        if !variants.is_empty() {
            // Nothing is read until all are published, so they must not overwrite each other.
            properties.insert("publishdirname".into(), format!("publish-{}", variants.len()));
        }
        let mut command = dotnet::msbuild(&path, properties.iter().map(|(name, value)| (&**name, &**value)));
        command.args(["-restore", "-t:Publish", "-getProperty:PublishDir,TargetFileName"]);
        let printed = dotnet::output(command, &format!("publish {}", path.display()))?;
        let answer: serde_json::Value =
            serde_json::from_str(&printed[printed.find("{\n").or(printed.find('{')).unwrap_or(0)..])
                .map_err(|_| {
                    dotnet::failure("say where it published (that takes SDK 8 or later)", &printed)
                })?;
        let property = |name: &str| answer["Properties"][name].as_str().unwrap_or_default();
        let folder = full_path(path.parent().unwrap_or(&path), property("PublishDir"));
        let published = Published { folder, assembly: property("TargetFileName").to_owned() };
        Ok(variants.entry(key).or_insert(published).clone())
    }
}

/// The build's global properties, less those that are about sending, and the item's own. Values are escaped.
fn properties(
    build: &Project,
    project: &Metadata,
    runner: Runner,
) -> Result<BTreeMap<String, String>, PlanError> {
    let is_about_sending = |name: &str| name.starts_with("helix") || name.starts_with("gyre");
    let inherited = build.escaped_globals().filter(|(name, _)| !is_about_sending(name));
    let mut properties: BTreeMap<_, _> =
        inherited.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    if runner == Runner::XUnit {
        let framework = project.text("TargetFramework").or(build.text("XUnitPublishTargetFramework"));
        properties.extend(framework.map(|framework| ("targetframework".into(), framework)));
    }
    for pair in entries(&project.item.escaped_metadata("AdditionalProperties", project.base)) {
        let refuse = || PlanError::new(format!("`{pair}` in AdditionalProperties is not NAME=VALUE"));
        let (name, value) = pair.split_once('=').ok_or_else(refuse)?;
        properties.insert(name.trim().to_ascii_lowercase(), value.trim().to_owned());
    }
    Ok(properties)
}

fn command(build: &Project, project: &Metadata, runner: Runner, assembly: &str) -> Result<String, PlanError> {
    let is_posix = build.flag("IsPosixShell", true)?;
    let word = |word: &str| match word.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c)) {
        true => word.to_owned(),
        false if is_posix => format!("'{}'", word.replace('\'', r"'\''")),
        false => format!("\"{}\"", word.replace('%', "%%")),
    };
    let stem = assembly.rsplit_once('.').map_or(assembly, |(stem, _)| stem);
    let (config, deps) = (word(&format!("{stem}.runtimeconfig.json")), word(&format!("{stem}.deps.json")));
    let (files, assembly) = (format!("--runtimeconfig {config} --depsfile {deps}"), word(assembly));
    let parts = match runner {
        Runner::Platform => {
            vec![
                Some(format!("dotnet exec {files} {assembly} --results-directory .")),
                build.text("MTPAdditionalArguments"),
            ]
        }
        Runner::XUnit => {
            let framework =
                project.text("RuntimeTargetFramework").or(build.text("XUnitRuntimeTargetFramework"));
            let framework = framework.unwrap_or("netcoreapp2.0".into());
            let shared = if is_posix { "$HELIX_CORRELATION_PAYLOAD" } else { "%HELIX_CORRELATION_PAYLOAD%" };
            let console = format!("{shared}/{RUNNER_FOLDER}/tools/{framework}/xunit.console");
            let is_old =
                build.text("DotNetCliVersion").is_some_and(|v| v.starts_with("1.") || v.starts_with("2."));
            let roll = if is_old { "" } else { "--roll-forward Major " };
            // `net472` is the .NET Framework; `netcoreapp2.0` and `net6.0` are not.
            let start = match framework.contains('.') {
                true => format!("dotnet exec {roll}{files} \"{console}.dll\""),
                false => format!("\"{console}.exe\""),
            };
            let arguments = build.text("XUnitArguments").unwrap_or("-nocolor".into());
            vec![Some(format!("{start} {assembly} {arguments} -xml testResults.xml"))]
        }
    };
    Ok(parts.into_iter().chain([project.text("Arguments")]).flatten().collect::<Vec<_>>().join(" "))
}

/// The package `xunit.runner.console`, from `XUnitRunnerPackage` if the project names a copy.
fn xunit_runner(build: &Project) -> Source {
    let version = build.text("XUnitRunnerVersion").unwrap_or("2.9.3".into()).to_lowercase();
    match build.text("XUnitRunnerPackage") {
        Some(url) if is_url(&url) => Source::Url(url),
        Some(path) => Source::Archive(full_path(build.directory(), &path)),
        None => Source::Url(format!(
            "https://api.nuget.org/v3-flatcontainer/xunit.runner.console/{version}/xunit.runner.console.{version}.nupkg"
        )),
    }
}

fn warn_of_early_hooks(build: &Project, runner: Runner, warnings: &mut Vec<String>) {
    let prefix = runner.prefix();
    for target in [format!("Build{prefix}Projects"), format!("Create{prefix}WorkItems")] {
        warnings.extend(build.own_hooks_after(&target).map(|hook| {
            format!(
                "{}: this target runs before {prefix}Project items are published, and sees nothing of that",
                place(hook)
            )
        }));
    }
}
