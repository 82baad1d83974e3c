//! Starts the `dotnet` on `PATH`.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Location, PlanError};

const LINES_IN_ERROR: usize = 20;

/// `folder` decides which `global.json`, and so which SDK, applies.
pub(super) fn command(folder: &Path) -> Command {
    let mut command = Command::new("dotnet");
    command.current_dir(folder).stdin(Stdio::null());
    command.envs([
        ("DOTNET_NOLOGO", "1"),
        ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
        ("DOTNET_CLI_USE_MSBUILD_SERVER", "0"),
    ]);
    command
}

/// `dotnet msbuild`, leaving no server behind. The values of `globals` are escaped text.
pub(super) fn msbuild<'g>(project: &Path, globals: impl IntoIterator<Item = (&'g str, &'g str)>) -> Command {
    let mut command = command(project.parent().unwrap_or(project));
    command.arg("msbuild").arg(project);
    command.args(["-nologo", "-tl:off", "-nodeReuse:false", "-p:UseSharedCompilation=false"]);
    for (name, value) in globals {
        // The quotes keep `;` and `,` from ending the value; a `\` or `"` would end the quotes.
        let value = value.replace(gyre_msbuild::TYPED_PAIR, "%3B").replace('\\', "%5C").replace('"', "%22");
        command.arg(format!("-p:{name}=\"{value}\""));
    }
    command
}

pub(super) fn cannot_start(error: std::io::Error) -> PlanError {
    PlanError::new(format!("cannot start dotnet: {error}"))
        .help("install the .NET SDK, and put `dotnet` on PATH")
}

/// What the command prints. `purpose` completes "dotnet could not ...".
pub(super) fn output(mut command: Command, purpose: &str) -> Result<String, PlanError> {
    let output = command.output().map_err(cannot_start)?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    Err(failure(purpose, &[&stdout, &*String::from_utf8_lossy(&output.stderr)].join("\n")))
}

/// Shows MSBuild's errors, placed where the first is, or else the end of what was printed.
pub(super) fn failure(purpose: &str, printed: &str) -> PlanError {
    let lines: Vec<_> = printed.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let errors: Vec<_> =
        lines.iter().copied().filter(|line| line.contains(": error ")).take(LINES_IN_ERROR).collect();
    let shown =
        if errors.is_empty() { &lines[lines.len().saturating_sub(LINES_IN_ERROR)..] } else { &errors };
    let message = format!("dotnet could not {purpose}:\n{}", shown.join("\n"));
    PlanError { location: errors.first().and_then(|line| origin(line)), ..PlanError::new(message) }
}

/// Reads `file(line,column): error`.
fn origin(line: &str) -> Option<Location> {
    let (file, position) = line.split_once("): error ")?.0.rsplit_once('(')?;
    let mut numbers = position.split(',').map(|number| number.parse().ok());
    Some(Location { file: file.into(), line: numbers.next()??, column: numbers.next()?? })
}
