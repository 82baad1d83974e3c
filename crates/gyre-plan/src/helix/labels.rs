//! A job's labels, which include what a monitor needs to find the jobs of one pipeline run.

use gyre_core::job::Labels;
use gyre_core::queue::Queue;
use gyre_msbuild::Project;

use super::read::{Read, items};
use crate::PlanError;

/// Job properties with the prefix of the Azure Pipelines variable that each comes from.
const PIPELINE_PROPERTIES: [(&str, &[&str]); 3] = [
    ("SYSTEM_", &["CollectionUri", "DefinitionId"]),
    ("BUILD_", &["BuildNumber", "BuildId", "DefinitionName", "Reason"]),
    (
        "",
        &[
            "System.JobId",
            "System.JobName",
            "System.JobDisplayName",
            "System.JobAttempt",
            "System.PhaseName",
            "System.PhaseDisplayName",
            "System.PhaseAttempt",
            "System.StageName",
            "System.StageDisplayName",
            "System.StageAttempt",
            "System.PullRequest.TargetBranch",
        ],
    ),
];

pub(super) fn labels(build: &Project, queue: &Queue) -> Result<Labels, PlanError> {
    let text = |name| build.text(name).unwrap_or_default();
    let is_monitored = build.flag("EnableHelixJobMonitor", false)?;
    let (own, pipeline) = (build.text("HelixSource"), pipeline_source(build));
    let mut labels = Labels {
        project: text("GyreProject"),
        // A monitor finds jobs by the source that it derives from the same variables.
        source: if is_monitored { pipeline.or(own) } else { own.or(pipeline) }.unwrap_or_default(),
        kind: text("HelixType"),
        build: text("HelixBuild"),
        creator: text("Creator"),
        ..Labels::default()
    };
    let mut add =
        |key: &str, value: Option<String>| labels.properties.extend(value.map(|value| (key.into(), value)));
    let (prefix, suffix) = (build.property("TestRunNamePrefix"), build.property("TestRunNameSuffix"));
    let is_named = is_monitored || !prefix.is_empty() || !suffix.is_empty();
    add(
        "TestRunName",
        build.text("GyreTestRunName").or(is_named.then(|| format!("{prefix}{queue}{suffix}"))),
    );
    add("operatingSystem", Some(queue.to_string()));
    add("configuration", build.text("HelixConfiguration"));
    add("architecture", build.text("HelixArchitecture"));
    items(build, "HelixProperties")
        .for_each(|property| add(&property.item.identity(), property.text("Value")));
    add("Project", build.text("SYSTEM_TEAMPROJECT"));
    for (prefix, keys) in PIPELINE_PROPERTIES {
        keys.iter().for_each(|key| add(key, build.text(&format!("{prefix}{}", key.replace('.', "_")))));
    }
    Ok(labels)
}

/// The source that Helix gives a job sent from Azure Pipelines.
fn pipeline_source(build: &Project) -> Option<String> {
    let (reason, project) = (build.text("BUILD_REASON")?, build.text("SYSTEM_TEAMPROJECT")?);
    let prefix = match (reason.eq_ignore_ascii_case("PullRequest"), project.eq_ignore_ascii_case("internal"))
    {
        (true, _) => "pr",
        (_, true) => "official",
        _ => "ci",
    };
    Some(format!(
        "{prefix}/{project}/{}/{}",
        build.text("BUILD_REPOSITORY_NAME")?,
        build.text("BUILD_SOURCEBRANCH")?
    ))
}
