//! Planning a large project for four queues, natively and with real MSBuild.

use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::rig::Rig;
use crate::stopwatch::medians;
use crate::table::{Goal, Row, thousands};

const ITEMS: usize = 10_000;
const QUEUES: [&str; 4] = ["Ubuntu.2404.Amd64", "Ubuntu.2404.Arm64", "OSX.15.Arm64", "Windows.11.Amd64"];

const WORK_ITEMS: &str = r#"
  <PropertyGroup>
    <Runner>./run.sh</Runner>
    <Runner Condition="$(HelixTargetQueue.StartsWith('Windows'))">run.cmd</Runner>
  </PropertyGroup>
  <ItemGroup>
    <HelixWorkItem Include="@(Suite)">
      <Command>$(Runner) %(Identity).dll --area %(Area) --queue $(HelixTargetQueue)</Command>
      <Timeout>00:10:00</Timeout>
    </HelixWorkItem>
  </ItemGroup>"#;

const HELIX_PROJECT: &str = r#"<Project Sdk="Microsoft.DotNet.Helix.Sdk" DefaultTargets="Test">
  <Import Project="items.props" />
</Project>"#;

/// The least that Helix's SDK must do: evaluate the project again for each queue, and write out its items.
const PLAIN_PROJECT: &str = r#"<Project>
  <Import Project="items.props" />
  <Target Name="Plan">
    <ItemGroup><Queue Include="$(HelixTargetQueues)" /></ItemGroup>
    <MSBuild Projects="$(MSBuildProjectFullPath)" Targets="Job" Properties="HelixTargetQueue=%(Queue.Identity)" />
  </Target>
  <Target Name="Job">
    <WriteLinesToFile File="$(HelixTargetQueue).txt" Lines="@(HelixWorkItem->'%(Command)')" Overwrite="true" />
  </Target>
</Project>"#;

#[derive(Deserialize)]
struct Plan {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    queue: String,
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    command: String,
}

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let (few, many) = (rig.bench.scaled(ITEMS), rig.bench.scaled(10 * ITEMS));
    fs::write(rig.path("helix.proj"), HELIX_PROJECT)?;
    fs::write(rig.path("plain.proj"), PLAIN_PROJECT)?;
    let has_dotnet = rig.find("dotnet").is_some();
    let [seconds, msbuild, many_seconds] = medians(rig.bench.rounds, || {
        let (seconds, plan) = gyre(rig, few)?;
        Ok([seconds, if has_dotnet { msbuild(rig, &plan)? } else { f64::NAN }, gyre(rig, many)?.0])
    })?;
    let work = |items| format!("Planning {} items for {} queues", thousands(items), QUEUES.len());
    Ok(vec![
        match has_dotnet {
            true => Row::timed(work(few), seconds, "`dotnet msbuild`", msbuild, Goal::OneIn(5)),
            false => Row::not_run(work(few), "dotnet"),
        },
        Row::timed(
            work(many) + ", per item",
            many_seconds / many as f64,
            &format!("at {} items", thousands(few)),
            seconds / few as f64,
            Goal::Times(1.25),
        ),
    ])
}

fn gyre(rig: &Rig, items: usize) -> Result<(f64, Plan)> {
    let queues = QUEUES.join(";");
    let mut text =
        format!("<Project><PropertyGroup><HelixTargetQueues>{queues}</HelixTargetQueues></PropertyGroup>");
    text += "<ItemGroup>\n";
    for item in 0..items {
        writeln!(text, r#"<Suite Include="Rocket.Part{item}.Tests" Area="area{}" />"#, item % 20)?;
    }
    fs::write(rig.path("items.props"), format!("{text}</ItemGroup>{WORK_ITEMS}</Project>"))?;
    let ran = rig.measure(0, &rig.gyre(&["plan", "helix.proj", "--json"]))?;
    let plan: Plan = serde_json::from_str(&ran.stdout)?;
    let planned: Vec<_> = plan.jobs.iter().map(|job| (job.queue.as_str(), job.items.len())).collect();
    ensure!(
        planned == QUEUES.map(|queue| (queue, items)),
        "expected {items} items a queue, but got {planned:?}"
    );
    Ok((ran.usage.seconds, plan))
}

/// Times MSBuild on the items that Gyre has just planned, and compares their commands.
fn msbuild(rig: &Rig, plan: &Plan) -> Result<f64> {
    let seconds = rig.seconds(rig.command("dotnet").args(["msbuild", "plain.proj", "-nodeReuse:false"]))?;
    for Job { queue, items } in &plan.jobs {
        let commands = fs::read_to_string(rig.path(format!("{queue}.txt")))?;
        ensure!(commands.lines().eq(items.iter().map(|item| &item.command)), "MSBuild differs for {queue}");
    }
    Ok(seconds)
}
