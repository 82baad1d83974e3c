//! How a build in real MSBuild and Gyre tell each other of properties and items.
//!
//! Each line is an item: its type, its identity, and the names and values of its metadata, with tabs between
//! them. All of it is escaped text, tabs and line ends included. Properties travel as items with a `Value`.

use std::path::{Path, PathBuf};

use gyre_msbuild::{Engine, Item, Project, TYPED_PAIR, escape, unescape};

use super::hooks::Outcome;
use crate::{PlanError, read_text};

/// Everything that this module's neighbours read from a build, other than from the environment.
pub(super) const PROPERTIES: &str = "BUILD_SOURCESDIRECTORY CancelHelixJobsIfBuildCancelled Creator \
    DotNetCliChannel DotNetCliDestination DotNetCliFeeds DotNetCliPackageType DotNetCliRuntime DotNetCliVersion \
    EnableAzurePipelinesReporter \
    EnableHelixJobMonitor FailOnMissingTargetQueue FailOnTestFailure FailOnWorkItemFailure GyreIsInnerBuild \
    GyreIsOuterBuild GyreProject GyreTestRunName HelixAccessToken HelixArchitecture HelixBaseUri HelixBuild \
    HelixConfiguration HelixExecutables HelixPostCommands HelixPreCommands HelixResultsDestinationDir HelixSource \
    HelixTargetQueue HelixTestConfigurationFilePath HelixType IncludeDotNetCli IncludeXHarnessCli \
    IsPosixShell MaxRetryCount MTPAdditionalArguments MTPWorkItemTimeout RepositoryEngineeringDir \
    TestRunNamePrefix TestRunNameSuffix \
    WaitForWorkItemCompletion XUnitArguments XUnitPublishTargetFramework XUnitRunnerPackage XUnitRunnerVersion \
    XUnitRuntimeTargetFramework XUnitWorkItemTimeout XHarnessXcodeVersion";
pub(super) const ITEM_TYPES: &str = "AdditionalDotNetPackage AdditionalDotNetPackageFeed HelixCorrelationPayload \
    AzurePipelinesExpectedTestFailure HelixProperties HelixWorkItem MTPProject SentJob XHarnessApkToTest \
    XHarnessAppBundleToTest XUnitProject";

pub(super) fn read(engine: &Engine, file: &Path) -> Result<Project, PlanError> {
    let text = read_text(file)?;
    let rows = || text.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let (mut path, mut globals) = (None, Vec::new());
    for row in rows() {
        match row[..] {
            ["_Project", project] => path = Some(PathBuf::from(&*unescape(project))),
            ["_Global", name, value] if !name.starts_with("MSBuild") => {
                globals.push((name.into(), value.into()))
            }
            ["_Global", ..] => {}
            _ => break,
        }
    }
    let path =
        path.ok_or_else(|| PlanError::new(format!("{} was not written by the drop-in SDK", file.display())))?;
    let mut build = engine.blank(&path, &globals)?;
    let (location, sources) = (build.location().clone(), Sources::of(&path));
    for row in rows() {
        match row[..] {
            ["_Project" | "_Global", ..] => {}
            ["_Property", name, "Value", value] => {
                build.set_escaped_property(name, &sources.mark(name, value))
            }
            [item_type, identity, ref metadata @ ..] => {
                let item = Item::from_escaped(identity, &location);
                let with = |item: Item, [name, value]: &[&str; 2]| {
                    item.with_escaped(name, &sources.mark(name, value))
                };
                build.add_items(item_type, vec![metadata.as_chunks().0.iter().fold(item, with)])?;
            }
            _ => {}
        }
    }
    Ok(build)
}

pub(super) fn write(outcome: &Outcome) -> String {
    let field = |text: &str| escape(text).replace('\t', "%09").replace('\n', "%0A").replace('\r', "%0D");
    let mut text = String::new();
    for (item_type, item) in
        outcome.iter().flat_map(|(item_type, items)| items.iter().map(move |item| (item_type, item)))
    {
        text.extend([item_type, "\t", &field(&item.identity())]);
        for name in item.metadata_names() {
            text.extend(["\t", name, "\t", &field(&item.metadata(name, Path::new("")))]);
        }
        text.push('\n');
    }
    text
}

/// The text of the project and of the files that MSBuild imports by itself.
///
/// Real MSBuild does not say whether a `;;` was typed. It is taken to be if they hold it beside the same text.
struct Sources(String);

impl Sources {
    const CONTEXT: usize = 4;

    fn of(project: &Path) -> Self {
        let names = ["Directory.Build.props", "Directory.Build.targets"];
        let above = project.ancestors().skip(1).flat_map(|folder| names.map(|name| folder.join(name)));
        Self(above.chain([project.to_owned()]).filter_map(|file| read_text(&file).ok()).collect())
    }

    fn mark(&self, name: &str, value: &str) -> String {
        if !name.to_ascii_lowercase().ends_with("commands") {
            return value.to_owned();
        }
        let pieces: Vec<_> = value.split(";;").collect();
        let mut marked = pieces[0].to_owned();
        for pair in pieces.windows(2) {
            let before = &pair[0][pair[0].floor_char_boundary(pair[0].len().saturating_sub(Self::CONTEXT))..];
            let after = &pair[1][..pair[1].ceil_char_boundary(Self::CONTEXT.min(pair[1].len()))];
            let was_typed = (!before.is_empty() && self.0.contains(&format!("{before};;")))
                || (!after.is_empty() && self.0.contains(&format!(";;{after}")));
            marked.extend([if was_typed { TYPED_PAIR } else { ";;" }, pair[1]]);
        }
        marked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_that_is_read_from_a_build_is_handed_over() {
        let sources = [
            include_str!("dotnet_cli.rs"),
            include_str!("job.rs"),
            include_str!("labels.rs"),
            include_str!("mod.rs"),
            include_str!("test_projects.rs"),
        ];
        let calls =
            ["build.text(", "build.flag(", "build.list(", "build.number(", "build.property(", "(build, "];
        let after_calls =
            calls.iter().flat_map(|call| sources.iter().flat_map(move |text| text.split(call).skip(1)));
        let names: Vec<_> =
            after_calls.filter_map(|text| text.strip_prefix('"')?.split('"').next()).collect();
        assert!(names.len() > 30);
        // Variables reach Gyre by themselves, and the list of queues only decides a warning.
        for name in names.into_iter().filter(|name| !name.contains('_') && *name != "HelixTargetQueues") {
            assert!(PROPERTIES.split(' ').chain(ITEM_TYPES.split(' ')).any(|known| known == name), "{name}");
        }
    }
}
