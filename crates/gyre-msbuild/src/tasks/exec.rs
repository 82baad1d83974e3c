//! The `Exec` task.

use std::io::{Read, Seek, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::{Call, Task};
use crate::engine::Level;
use crate::error::{Error, Result, bail, quoted};
use crate::expand::MAX_TEXT_BYTES;
use crate::paths;

const LINES_IN_ERROR: usize = 20;

pub(super) const TASKS: &[Task] = &[Task {
    name: "Exec",
    parameters: "Command! WorkingDirectory EnvironmentVariables IgnoreExitCode ConsoleToMSBuild Timeout Outputs \
                 EchoOff IgnoreStandardErrorWarningFormat StandardOutputImportance StandardErrorImportance \
                 StdOutEncoding StdErrEncoding UseUtf8Encoding YieldDuringToolExecution LogStandardErrorAsError",
    run: exec,
}];

fn exec(call: &mut Call) -> Result<()> {
    let text = call.text("Command")?;
    if text.trim().is_empty() {
        bail!("the Exec task's Command is empty");
    }
    call.log(Level::Command, text.trim().to_owned());
    let folder = paths::full_path(call.run.project.directory(), &call.text("WorkingDirectory")?);
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    command.current_dir(&folder);
    for variable in call.list("EnvironmentVariables")? {
        let Some((name, value)) = variable.split_once('=') else {
            bail!("{} is not NAME=VALUE", quoted(&variable))
        };
        command.env(name, value);
    }
    let limit = call.text("Timeout")?.trim().parse().ok().map(Duration::from_millis);
    let separates_errors = call.flag("LogStandardErrorAsError", false)?;
    let ended = run_script(command, &text, limit, separates_errors);
    let Ended { status, output, errors } =
        ended.map_err(|error| Error::io("run a command in", &folder, error))?;

    let code = status.and_then(|status| status.code()).unwrap_or(-1);
    let lines: Vec<_> = output.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let heard = if call.flag("ConsoleToMSBuild", false)? { &lines[..] } else { &[] };
    call.output("ConsoleOutput", heard.iter().map(|line| call.item(&paths::native(line))).collect());
    call.output("ExitCode", vec![call.item(&code.to_string())]);
    call.output("Outputs", call.items("Outputs")?);

    let ignores_code = call.flag("IgnoreExitCode", false)?;
    let reads_errors = !ignores_code && !call.flag("IgnoreStandardErrorWarningFormat", false)?;
    let tail = lines[lines.len().saturating_sub(LINES_IN_ERROR)..].join("\n");
    let (ending, shown) = match lines.iter().find(|line| reads_errors && is_error_line(line)) {
        _ if status.is_none() && !ignores_code => ("ran out of time".to_owned(), &*tail),
        _ if code != 0 && !ignores_code => (format!("exited with code {code}"), &*tail),
        _ if !errors.trim().is_empty() => ("wrote to standard error".to_owned(), &*errors),
        Some(line) => ("reported an error".to_owned(), *line),
        None => {
            if !lines.is_empty()
                && matches!(&*call.text("StandardOutputImportance")?.to_lowercase(), "" | "high")
            {
                call.log(Level::Message, output.trim_end().to_owned());
            }
            return Ok(());
        }
    };
    bail!("{}", format!("the command {} {ending}\n{shown}", quoted(&text)).trim_end())
}

/// MSBuild's canonical form: `[origin:] [subcategory] error [code]: text`.
fn is_error_line(line: &str) -> bool {
    let fields: Vec<_> = line.split(':').collect();
    fields[..fields.len() - 1]
        .iter()
        .take(3)
        .any(|field| field.split_whitespace().rev().take(2).any(|word| word.eq_ignore_ascii_case("error")))
}

struct Ended {
    /// `None` if the command ran out of time.
    status: Option<ExitStatus>,
    output: String,
    errors: String,
}

/// Output goes to files, not pipes, so that a process left in the background holds nothing up.
fn run_script(
    mut command: Command,
    text: &str,
    limit: Option<Duration>,
    separates_errors: bool,
) -> std::io::Result<Ended> {
    let mut script = tempfile::Builder::new().suffix(".exec.cmd").tempfile()?;
    writeln!(script, "{text}")?;
    let script = script.into_temp_path();
    if cfg!(windows) {
        command.args(["/D", "/Q", "/C"]);
    }
    let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let stderr = if separates_errors { &errors } else { &output }.try_clone()?;
    let mut child =
        command.arg(&script).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(stderr).spawn()?;
    let started = Instant::now();
    let status = loop {
        match (limit, child.try_wait()?) {
            (None, _) | (_, Some(_)) => break Some(child.wait()?),
            (Some(limit), None) if started.elapsed() < limit => std::thread::sleep(Duration::from_millis(5)),
            _ => break child.kill().and_then(|()| child.wait()).map(|_| None)?,
        }
    };
    let read = |mut file: std::fs::File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(MAX_TEXT_BYTES as u64).read_to_end(&mut bytes)?;
        std::io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Ended { status, output: read(output)?, errors: read(errors)? })
}
