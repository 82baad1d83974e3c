//! `IncludeDotNetCli` and `AdditionalDotNetPackage`: finds the archives that agents are to download.

use std::collections::HashMap;

use gyre_core::job::Source;
use gyre_msbuild::Project;

use super::read::{Read, items};
use super::{dotnet, host};
use crate::PlanError;
use crate::builder::JobBuilder;

const PUBLIC_FEEDS: [&str; 2] = ["https://builds.dotnet.microsoft.com/dotnet", "https://ci.dot.net/public"];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Kind {
    name: &'static str,
    folder: &'static str,
    archive: &'static str,
    version_file: &'static str,
    /// What `dotnet --list-runtimes` calls it.
    framework: Option<&'static str>,
}

const KINDS: [Kind; 3] = [
    Kind {
        name: "runtime",
        folder: "Runtime",
        archive: "dotnet-runtime",
        version_file: "runtime-productVersion.txt",
        framework: Some("Microsoft.NETCore.App"),
    },
    Kind {
        name: "sdk",
        folder: "Sdk",
        archive: "dotnet-sdk",
        version_file: "sdk-productVersion.txt",
        framework: None,
    },
    Kind {
        name: "aspnetcore-runtime",
        folder: "aspnetcore/Runtime",
        archive: "aspnetcore-runtime",
        version_file: "aspnetcore-productVersion.txt",
        framework: Some("Microsoft.AspNetCore.App"),
    },
];

#[derive(Clone, PartialEq, Eq, Hash)]
struct Package {
    kind: &'static Kind,
    version: String,
    channel: String,
    runtime: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Feed {
    url: String,
    /// Empty, or a `?` and a token. It is never shown.
    query: String,
}

#[derive(Default)]
pub(super) struct Packages {
    found: HashMap<(Package, Vec<Feed>), String>,
}

impl Packages {
    pub fn add_to(&mut self, job: &mut JobBuilder, build: &Project) -> Result<(), PlanError> {
        let runtime = build.text("DotNetCliRuntime").unwrap_or_default();
        let mut wanted = Vec::new();
        for item in items(build, "AdditionalDotNetPackage") {
            let (kind, channel) = (kind(&item, "PackageType")?, channel(&item, "Channel")?);
            let version = item.item.identity().into_owned();
            wanted.push((Package { kind, version, channel, runtime: runtime.clone() }, item.place()));
        }
        // Last, so that its `dotnet` is the one that remains.
        if build.flag("IncludeDotNetCli", false)? {
            let (kind, channel) = (kind(build, "DotNetCliPackageType")?, channel(build, "DotNetCliChannel")?);
            let at = build.place_of("IncludeDotNetCli");
            let version = build
                .text("DotNetCliVersion")
                .or_else(|| installed_version(kind, build))
                .ok_or_else(|| {
                    PlanError::new("no .NET is installed here to take a version from")
                        .help("set DotNetCliVersion")
                        .at(at.clone())
                })?;
            wanted.push((Package { kind, version, channel, runtime }, at));
        }
        let folder = build.text("DotNetCliDestination").unwrap_or_default();
        for (package, at) in wanted {
            let url = self.find(package, feeds(build)).map_err(|error| error.at(at.clone()))?;
            job.add_shared(Source::Url(url), &folder).map_err(|error| error.at(at))?;
        }
        Ok(())
    }

    fn find(&mut self, package: Package, feeds: Vec<Feed>) -> Result<String, PlanError> {
        let key = (package, feeds);
        if let Some(url) = self.found.get(&key) {
            return Ok(url.clone());
        }
        let (package, feeds) = &key;
        let (http, mut misses) = (host::http(), String::new());
        for feed in feeds {
            match feed.locate(&http, package) {
                Ok(url) => return Ok(self.found.entry(key).or_insert(url).clone()),
                Err(ureq::Error::StatusCode(404)) => misses += &format!("\n  {}: not there", feed.url),
                Err(ureq::Error::BadUri(_)) => misses += &format!("\n  {}: not a valid address", feed.url),
                Err(error) => misses += &format!("\n  {}: {error}", feed.url),
            }
        }
        let Package { kind, version, runtime, .. } = package;
        Err(PlanError::new(format!("no feed has the .NET {} {version} for {runtime}:{misses}", kind.name))
            .help("check the version, or name your own feeds in DotNetCliFeeds"))
    }
}

fn kind(source: &impl Read, name: &str) -> Result<&'static Kind, PlanError> {
    let known = |text: &str| KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(text));
    Ok(source.parsed(name, "runtime, sdk or aspnetcore-runtime", known)?.unwrap_or(&KINDS[0]))
}

fn channel(source: &impl Read, name: &str) -> Result<String, PlanError> {
    let known = |text: &str| {
        let named = ["Current", "LTS", "STS"].into_iter().find(|channel| channel.eq_ignore_ascii_case(text));
        named.or(text.starts_with(|c: char| c.is_ascii_digit()).then_some(text)).map(str::to_owned)
    };
    Ok(source.parsed(name, "Current, LTS, STS or a version such as 10.0", known)?.unwrap_or("Current".into()))
}

/// In the order in which they are asked. As in Helix, the last of the project's own that has a package wins.
fn feeds(build: &Project) -> Vec<Feed> {
    let feed = |address: &str, token: Option<String>| {
        let (url, query) = address.split_once('?').unwrap_or((address, ""));
        let token = token.as_deref().unwrap_or(query).trim_start_matches('?');
        let query = if token.is_empty() { String::new() } else { format!("?{token}") };
        Feed { url: url.trim_end_matches('/').to_owned(), query }
    };
    let mut feeds: Vec<_> = items(build, "AdditionalDotNetPackageFeed")
        .map(|own| feed(&own.item.identity(), own.text("SasToken")))
        .collect();
    feeds.reverse();
    match &build.list("DotNetCliFeeds")[..] {
        [] => feeds.extend(PUBLIC_FEEDS.map(|url| feed(url, None))),
        named => feeds.extend(named.iter().map(|url| feed(url, None))),
    }
    feeds
}

fn installed_version(kind: &Kind, build: &Project) -> Option<String> {
    let mut command = dotnet::command(build.directory());
    command.arg(if kind.framework.is_some() { "--list-runtimes" } else { "--version" });
    let printed = dotnet::output(command, "list versions").ok()?;
    let newest =
        printed.lines().rev().find_map(|line| line.strip_prefix(kind.framework.unwrap_or_default()))?;
    newest.split_whitespace().next().map(str::to_owned)
}

impl Feed {
    fn locate(&self, http: &ureq::Agent, package: &Package) -> Result<String, ureq::Error> {
        let Package { kind, version, channel, runtime } = package;
        let address = |path: &str| format!("{}/{}/{path}{}", self.url, kind.folder, self.query);
        // A version file may start with a commit.
        let last_word = |path: &str| {
            let text = http.get(address(path)).call()?.body_mut().read_to_string()?;
            let word = text.trim_start_matches('\u{FEFF}').split_whitespace().last();
            word.map(str::to_owned).ok_or(ureq::Error::StatusCode(404))
        };
        let version = match version.eq_ignore_ascii_case("latest") {
            true => &last_word(&format!("{channel}/latest.version"))?,
            false => version,
        };
        // A build that was later released keeps its folder, but its archives have the release's number.
        let mut answers = [kind.version_file, "productVersion.txt"]
            .into_iter()
            .map(|file| last_word(&format!("{version}/{file}")));
        let product =
            answers.find(|answer| !matches!(answer, Err(ureq::Error::StatusCode(400..500)))).transpose()?;
        let extension = if runtime.starts_with("win") { "zip" } else { "tar.gz" };
        let url = address(&format!(
            "{version}/{}-{}-{runtime}.{extension}",
            kind.archive,
            product.as_ref().unwrap_or(version)
        ));
        http.head(&url).call().map(|_| url)
    }
}
