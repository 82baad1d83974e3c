//! A job's labels. Those that name a pipeline's run are added by the sender, for every kind of spec.

use gyre_core::job::Labels;
use gyre_core::queue::Queue;
use gyre_msbuild::Project;

use super::read::{Read, items};
use crate::PlanError;

pub(super) fn labels(build: &Project, queue: &Queue) -> Result<Labels, PlanError> {
    let text = |name| build.text(name).unwrap_or_default();
    let is_monitored = build.flag("EnableHelixJobMonitor", false)?;
    let mut labels = Labels {
        project: text("GyreProject"),
        source: text("HelixSource"),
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
    Ok(labels)
}
