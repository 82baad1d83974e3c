//! From start to verdict, for the smallest project.

use anyhow::Result;

use crate::project::Project;
use crate::rig::Rig;
use crate::stopwatch::medians;
use crate::table::{Goal, Row};

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let works = ["Hello World", "Hello World, with no data folder yet"];
    if rig.find("dotnet").is_none() {
        return Ok(works.map(|work| Row::not_run(work, "dotnet")).into());
    }
    std::fs::write(rig.path("empty.proj"), r#"<Project><Target Name="Build" /></Project>"#)?;
    let msbuild = || rig.seconds(rig.command("dotnet").args(["msbuild", "empty.proj", "-nodeReuse:false"]));
    // The first start of `dotnet` sets up its user.
    msbuild()?;
    let project = Project::of(["echo 'Hello, world!'"]);
    let gyre = || project.run(rig)?.printed("Hello, world!").map(|usage| usage.seconds);
    let [first, later, msbuild] = medians(rig.bench.many_rounds(), || {
        rig.remove(&["home"])?;
        Ok([gyre()?, gyre()?, msbuild()?])
    })?;
    let row =
        |(work, seconds)| Row::timed(work, seconds, "`dotnet msbuild`, empty", msbuild, Goal::OneIn(10));
    Ok(works.into_iter().zip([later, first]).map(row).collect())
}
