//! `--msbuild`: real MSBuild runs the project against the drop-in SDK, and Gyre collects what it hands over.

use std::fs;
use std::io::{BufRead, BufReader, PipeReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use gyre_msbuild::{Engine, escape};
use tempfile::TempDir;

use super::hooks::{HookOutput, Outcome, too_late};
use super::{dotnet, drop_in, snapshot};
use crate::{Plan, PlanError};

/// The line that the drop-in SDK prints when the outermost build has handed over.
const WAITING: &str = "##gyre-waiting";

/// MSBuild, waiting to hear what became of the jobs.
pub(super) struct Waiting {
    child: Child,
    printed: BufReader<PipeReader>,
    folder: TempDir,
}

pub(super) fn plan(engine: Engine, project: &Path, globals: &[(String, String)]) -> Result<Plan, PlanError> {
    let (mut msbuild, mut output, mut is_waiting) = start(project, globals, None)?;
    if !is_waiting && msbuild.snapshots()?.is_empty() {
        // The project's default targets do not lead to `Test`.
        (msbuild, output, is_waiting) = start(project, globals, Some("-t:Test"))?;
    }
    let builds: Vec<_> =
        msbuild.snapshots()?.iter().map(|file| snapshot::read(&engine, file)).collect::<Result<_, _>>()?;
    if builds.is_empty() {
        return Err(super::not_a_helix_project());
    }
    let mut plan = super::describe(engine, builds, is_waiting.then_some(msbuild))?;
    plan.warnings.push("planning ran the project's targets in MSBuild, with any commands in them".into());
    plan.warnings.append(&mut output.warnings);
    plan.notes.append(&mut output.notes);
    Ok(plan)
}

fn start(
    project: &Path,
    globals: &[(String, String)],
    target: Option<&str>,
) -> Result<(Waiting, HookOutput, bool), PlanError> {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut folder = tempfile::Builder::new();
    // What is handed over may hold a token.
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = folder
        .tempdir()
        .map_err(|cause| PlanError::new(format!("cannot make a temporary folder: {cause}")))?;
    let (sdks, snapshots) = (folder.path().join("sdks"), folder.path().join("snapshots"));
    drop_in::install_sdk(Path::new(""), project.parent().unwrap_or(project), Some(&sdks))?;
    let paths = [&*snapshots, project].map(|path| escape(&path.to_string_lossy()).into_owned());
    let own = ["GyreCollectInto", "GyreRootProject"].into_iter().zip(paths.iter().map(String::as_str));
    let mut command =
        dotnet::msbuild(project, globals.iter().map(|(name, value)| (&**name, &**value)).chain(own));
    // One node, so that the hand-over has this process's pipes.
    command.args(["-m:1", "-v:minimal", "-clp:NoSummary"]).args(target).env("MSBuildSDKsPath", sdks);
    let spawn = move || {
        fs::create_dir(snapshots)?;
        let (reader, writer) = std::io::pipe()?;
        Ok((command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?, reader))
    };
    let (child, reader) = spawn().map_err(dotnet::cannot_start)?;
    let mut msbuild = Waiting { child, printed: BufReader::new(reader), folder };
    let (output, is_waiting) = msbuild.listen()?;
    Ok((msbuild, output, is_waiting))
}

impl Waiting {
    /// Reads what MSBuild prints until it waits or ends, and says whether it waits.
    fn listen(&mut self) -> Result<(HookOutput, bool), PlanError> {
        let (mut lines, mut is_waiting) = (Vec::new(), false);
        for line in (&mut self.printed).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).trim().to_owned();
            is_waiting = line == WAITING;
            if is_waiting {
                break;
            }
            lines.extend(Some(line).filter(|line| !line.is_empty()));
        }
        // After `ErrorAndContinue`, a build that has failed still reaches its hand-over.
        let has_failed = match is_waiting {
            true => lines.iter().any(|line| line.contains("): error ")),
            false => !self.child.wait().is_ok_and(|status| status.success()),
        };
        if has_failed {
            return Err(dotnet::failure("build the project", &lines.join("\n")));
        }
        let (warnings, notes) = lines.into_iter().partition(|line| line.contains(": warning "));
        Ok((HookOutput { warnings, notes }, is_waiting))
    }

    /// In the order in which they were handed over.
    fn snapshots(&self) -> Result<Vec<std::path::PathBuf>, PlanError> {
        let folder = self.folder.path().join("snapshots");
        let files = fs::read_dir(&folder).and_then(|files| files.map(|file| Ok(file?.path())).collect());
        let mut files: Vec<_> = files.map_err(|cause| PlanError::unreadable(&folder, cause))?;
        files.sort();
        Ok(files)
    }

    pub fn finish(mut self, outcome: &Outcome) -> Result<HookOutput, PlanError> {
        let planned = self.snapshots()?.len();
        if let Some(mut stdin) = self.child.stdin.take() {
            // If MSBuild has died, its exit status says so below.
            let _ = writeln!(stdin, "{}End\tend", snapshot::write(outcome));
        }
        let (output, _) = self.listen()?;
        if self.snapshots()?.len() > planned { Err(too_late()) } else { Ok(output) }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
