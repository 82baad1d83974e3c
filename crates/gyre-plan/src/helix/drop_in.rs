//! The SDK that real MSBuild loads as `Microsoft.DotNet.Helix.Sdk`, and Gyre's side of its hand-over.
//!
//! It is the stand-in that the built-in evaluator uses, plus one task that passes a build's items on.

use std::fs;
use std::path::{Path, PathBuf};

use gyre_core::queue::Queue;
use gyre_msbuild::{Item, Location, escape};

use super::hooks::{CompletedItem, outcome, sent_job};
use super::read::Read;
use super::{dotnet, host, snapshot};
use crate::{Plan, PlanError};

const NAME: &str = "Microsoft.DotNet.Helix.Sdk";

/// Installs the SDK, which will start the program `gyre`, and gives the folder that it is in.
///
/// Without `folder` it goes among the SDKs of the .NET SDK that applies to `project_folder`. With one, that
/// folder is fit to be `MSBuildSDKsPath`.
pub fn install_sdk(gyre: &Path, project_folder: &Path, folder: Option<&Path>) -> Result<PathBuf, PlanError> {
    let stock = stock_sdks(project_folder)?;
    if let Some(folder) = folder.filter(|folder| *folder != stock) {
        forward_stock_sdks(&stock, folder).map_err(|cause| cannot_write(folder, cause))?;
    }
    let sdk = folder.unwrap_or(&stock).join(NAME).join("Sdk");
    let with_import =
        |text: &str, import: &str| text.replace("</Project>", &format!("  {import}\n</Project>"));
    let versions = "$(MSBuildExtensionsPath)/Microsoft.NETCoreSdk.BundledVersions.props";
    let versions = format!(
        "<Import Project=\"{versions}\" Condition=\"'$(NETCoreSdkVersion)' == '' and Exists('{versions}')\" />"
    );
    let hand_over =
        include_str!("sdk/DropIn.targets").replace("{rows}", &rows()).replace("{tool}", &xml_text(gyre));
    for (name, text) in [
        ("Sdk.props", &*with_import(host::HELIX_PROPS, &versions)),
        ("Sdk.targets", &with_import(host::HELIX_TARGETS, "<Import Project=\"DropIn.targets\" />")),
        ("DropIn.targets", &hand_over),
        ("GyreExchange.cs", include_str!("sdk/GyreExchange.cs")),
    ] {
        fs::create_dir_all(&sdk)
            .and_then(|()| fs::write(sdk.join(name), text))
            .map_err(|cause| cannot_write(&sdk, cause))?;
    }
    Ok(sdk)
}

fn cannot_write(folder: &Path, cause: std::io::Error) -> PlanError {
    PlanError::new(format!("cannot write to {}: {cause}", folder.display()))
        .help("install into a folder of your own with --into")
}

fn xml_text(path: &Path) -> String {
    escape(&path.to_string_lossy()).replace('&', "%26").replace('<', "%3C").replace('"', "%22")
}

fn rows() -> String {
    let property =
        |name| format!("      <_GyreRow Include=\"{name}\" GyreType=\"_Property\" Value=\"$({name})\" />\n");
    let list = |name| format!("      <_GyreRow Include=\"@({name})\" GyreType=\"{name}\" />\n");
    let lists = snapshot::ITEM_TYPES.split_whitespace().map(list);
    snapshot::PROPERTIES.split_whitespace().map(property).chain(lists).collect()
}

fn stock_sdks(project_folder: &Path) -> Result<PathBuf, PlanError> {
    let ask = |flag| {
        let mut command = dotnet::command(project_folder);
        command.arg(flag);
        dotnet::output(command, "find its SDK")
    };
    let (version, all) = (ask("--version")?, ask("--list-sdks")?);
    let version = version.trim();
    let parent = all
        .lines()
        .find_map(|line| line.strip_prefix(version)?.strip_prefix(" [")?.trim_end().strip_suffix(']'));
    let parent = parent.ok_or_else(|| dotnet::failure("find its SDK", &all))?;
    Ok(Path::new(parent).join(version).join("Sdks"))
}

/// `MSBuildSDKsPath` hides the SDKs that come with .NET, so the folder gets files that import the real ones.
/// Links would not do: those SDKs find their neighbours by relative paths.
fn forward_stock_sdks(stock: &Path, folder: &Path) -> std::io::Result<()> {
    for sdk in fs::read_dir(stock)? {
        let name = sdk?.file_name();
        let Ok(files) = fs::read_dir(stock.join(&name).join("Sdk")) else { continue };
        let forwarders = folder.join(&name).join("Sdk");
        fs::create_dir_all(&forwarders)?;
        for file in files {
            let file = file?;
            if file.path().extension().is_some_and(|extension| extension == "props" || extension == "targets")
            {
                let (stock, real) = (xml_text(stock), xml_text(&file.path()));
                let restore =
                    format!("<PropertyGroup><MSBuildSDKsPath>{stock}</MSBuildSDKsPath></PropertyGroup>");
                fs::write(
                    forwarders.join(file.file_name()),
                    format!("<Project>{restore}<Import Project=\"{real}\" /></Project>"),
                )?;
            }
        }
    }
    Ok(())
}

/// What one build in a `dotnet msbuild` that the user started asks of Gyre.
#[derive(Debug)]
pub struct HandOver {
    /// The project's file.
    pub project: PathBuf,
    /// At most one job to send, and how.
    pub plan: Plan,
    /// This build gives the verdict: on the jobs that it names, and on the one that it sends.
    pub is_last: bool,
    sent: Vec<Item>,
    location: Location,
}

impl HandOver {
    pub fn read(file: &Path) -> Result<Self, PlanError> {
        let engine = host::engine();
        let build = snapshot::read(&engine, file)?;
        let (project, location) = (build.path().to_owned(), build.location().clone());
        let (is_last, sent) = (!build.flag("GyreIsInnerBuild", false)?, build.items("SentJob").to_vec());
        let mut plan = super::describe(engine, vec![build], None)?;
        crate::complete(&mut plan, &project, !is_last || !sent.is_empty())?;
        Ok(Self { project, plan, is_last, sent, location })
    }

    /// `note` comes back from [`Self::sent`], also in the hand-over of a later build.
    pub fn add_sent(&mut self, queue: &Queue, item_count: usize, id: &str, note: &str) {
        self.sent.push(sent_job(&self.location, queue, item_count).named(id).with("GyreNote", note));
    }

    /// The id and note of each job that was sent, in the order that [`CompletedItem::job`] counts in.
    pub fn sent(&self) -> Vec<(String, String)> {
        self.sent
            .iter()
            .map(|job| (job.identity().into(), job.metadata("GyreNote", &self.project).into()))
            .collect()
    }

    /// What to print for the build. Each of `failures` becomes one of its errors.
    pub fn reply(self, items: &[CompletedItem], failures: &[String]) -> String {
        let mut outcome = outcome(self.sent.into_iter().map(Some).collect(), items);
        outcome.push((
            "Failure",
            failures.iter().map(|text| Item::new("failure", &self.location).with("Text", text)).collect(),
        ));
        snapshot::write(&outcome)
    }
}
