//! Scripts for `cmd.exe`. The command has a batch file of its own, reached by `call`, so that `exit /b`,
//! `goto :eof` and a batch file started without `call` all come back to the main script. The pre commands
//! are in the main script, where their `setlocal` lasts.

use std::{ffi::OsString, io};

use super::{Folder, STATUS_FILE, Script};

const MAX_LINE_CHARS: usize = 8191;

pub(super) fn problem(text: &str) -> Option<String> {
    let length = text.lines().map(|line| line.encode_utf16().count()).max()?;
    (length > MAX_LINE_CHARS).then(|| {
        format!(
            "a command line has {length} characters and cmd takes {MAX_LINE_CHARS}: pass long lists in a file"
        )
    })
}

pub(super) fn prepare(script: &Script, folder: &Folder) -> io::Result<Vec<OsString>> {
    // The last line stays as written: nothing follows that a batch file could skip.
    let command = script.command.trim_end();
    let (earlier, last) = command.rsplit_once('\n').unwrap_or(("", command));
    write(folder, "command.cmd", &format!("{}{last}\n", with_calls(&[earlier])))?;

    let status = format!(r#">>"%_gyre_folder%{STATUS_FILE}""#);
    let mut text = header(script);
    if script.reports_status() {
        // The empty line is for a trailing `^` to swallow, and `type` clears the pre commands' error level.
        text += &format!("{}\n\n{status} echo began\ntype nul\n", with_calls(script.pre));
    }
    text += "call \"%_gyre_folder%command.cmd\"\n";
    if script.post.is_empty() {
        text += "@exit %ERRORLEVEL%\n";
    } else {
        // If the code cannot be recorded, the shell's own must stand for it, untouched by post commands.
        text += &format!(
            "@set _commandExitCode=%ERRORLEVEL%\n@echo off\nset _gyre_recorded=\n\
             {status} echo %_commandExitCode% && set _gyre_recorded=1\n\
             if not defined _gyre_recorded exit %_commandExitCode%\n"
        );
        text += &with_calls(script.post);
    }
    run_file(folder, "run.cmd", &text)
}

pub(super) fn prepare_post(script: &Script, code: i32, folder: &Folder) -> io::Result<Vec<OsString>> {
    let text = format!("{}set _commandExitCode={code}\n{}", header(script), with_calls(script.post));
    run_file(folder, "post.cmd", &text)
}

fn header(script: &Script) -> String {
    let is_ascii = script.pre.iter().chain([&script.command]).chain(script.post).all(|part| part.is_ascii());
    // cmd decodes each line in the console's code page as it gets there. Changing that costs a process.
    let code_page = if is_ascii { "" } else { "\"%SystemRoot%\\System32\\chcp.com\" 65001 >nul\n" };
    // A variable named ERRORLEVEL would hide the real one.
    format!("@echo off\nset ERRORLEVEL=\nset \"_gyre_folder=%~dp0\"\n{code_page}type nul\n")
}

/// Joins commands, adding `call` to each line that starts a batch file, which would otherwise never return.
fn with_calls(commands: &[&str]) -> String {
    let mut text = String::new();
    for line in commands.iter().flat_map(|command| command.lines()) {
        let bare = line.trim_start_matches([' ', '\t', '@']);
        let program = match bare.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => bare.split([' ', '\t', '&', '|', '<', '>']).next(),
        };
        let program = program.unwrap_or_default().to_ascii_lowercase();
        let is_batch =
            (program.ends_with(".cmd") || program.ends_with(".bat")) && !program.starts_with([':', '(']);
        if is_batch && !text.ends_with("^\n") {
            text.extend(["call ", bare, "\n"]);
        } else {
            text.extend([line, "\n"]);
        }
    }
    text
}

fn write(folder: &Folder, name: &str, text: &str) -> io::Result<()> {
    folder.write(name, text.replace('\n', "\r\n").as_bytes())
}

fn run_file(folder: &Folder, name: &str, text: &str) -> io::Result<Vec<OsString>> {
    write(folder, name, text)?;
    // After `call`, cmd leaves the quotes around the path alone.
    let mut argv = ["cmd.exe", "/d", "/e:on", "/v:off", "/c", "call"].map(OsString::from).to_vec();
    argv.push(folder.seen_as.join(name).into());
    Ok(argv)
}
