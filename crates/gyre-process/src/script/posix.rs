//! Scripts for `/bin/sh`. The user's text only ever appears quoted, as the argument of `eval`, so that
//! a trailing comment, backslash or open quote cannot swallow the lines around it.

use std::{ffi::OsString, io};

use super::{Folder, STATUS_FILE, Script};

const SHELL: &str = "/bin/sh";
/// Well under Linux's limit of 128 KiB for one argument.
const MAX_INLINE_BYTES: usize = 32 << 10;

/// Unlike other shells, bash runs the EXIT trap when a signal kills it, and `$?` may then be 0.
const NO_EXIT_TRAP_ON_SIGNALS: &str = r#"if [ -n "${BASH_VERSION-}" ]; then
  for _gyre_signal in HUP INT ILL TRAP ABRT BUS FPE SEGV SYS PIPE ALRM TERM USR1 USR2 XCPU XFSZ VTALRM; do
    trap "trap - EXIT $_gyre_signal; kill -s $_gyre_signal $$" $_gyre_signal
  done
fi
"#;

pub(super) fn prepare(script: &Script, folder: &Folder) -> io::Result<Vec<OsString>> {
    if !script.reports_status() && fits_inline(script.command) {
        return Ok(vec![SHELL.into(), "-c".into(), lines(&[script.command]).into()]);
    }
    let status = quote(&format!("{}/{STATUS_FILE}", folder.seen_as.display()));
    run_file(folder, "run.sh", &render(script, &status))
}

pub(super) fn prepare_post(script: &Script, code: i32, folder: &Folder) -> io::Result<Vec<OsString>> {
    run_file(folder, "post.sh", &format!("export _commandExitCode={code}\n{}\n", lines(script.post)))
}

fn run_file(folder: &Folder, name: &str, text: &str) -> io::Result<Vec<OsString>> {
    folder.write(name, text.as_bytes())?;
    let mut path = folder.seen_as.as_os_str().to_owned();
    path.push(format!("/{name}"));
    Ok(vec![SHELL.into(), path])
}

fn fits_inline(command: &str) -> bool {
    // A command that searches the process list must not find its own text there.
    command.len() <= MAX_INLINE_BYTES
        && !command.starts_with(['-', '+'])
        && !["pkill", "grep"].iter().any(|searcher| command.contains(searcher))
}

fn render(script: &Script, status: &str) -> String {
    let command = lines(&[script.command]);
    if !script.reports_status() {
        return command;
    }
    let run_command = format!("eval {}", quote(&command));
    let pre = lines(script.pre);
    // The `:` keeps a last line such as `test -f x && y` from ending the shell under `set -e`.
    let begin = format!("eval {}\necho began >>{status} || exit\n", quote(&format!("{pre}\n\n:")));
    let run_command = if uses(&command, "exec") || uses(&command, "trap") || uses(&pre, "trap") {
        // These would defeat the EXIT trap. A subshell keeps this shell, and what the pre commands set in it.
        format!("_gyre_flags=$-; set +e\n(case $_gyre_flags in *e*) set -e;; esac; {run_command})")
    } else {
        run_command
    };
    let post = quote(&lines(script.post));
    format!(
        r#"_gyre_due=
_gyre_post() {{
  [ -n "$_gyre_due" ] || return 0
  _gyre_due=
  set +eu
  echo "$1" >>{status} || exit "$1"
  export _commandExitCode="$1"
  shift
  eval {post}
}}
trap '_gyre_post $?' EXIT
{NO_EXIT_TRAP_ON_SIGNALS}{begin}_gyre_due=1
{run_command}
_gyre_post $?
"#
    )
}

/// Whether `builtin` seems to start a command in `text`. A miss only means a fresh shell for the post commands.
fn uses(text: &str, builtin: &str) -> bool {
    text.split(['\n', ';', '&', '|', ')']).any(|command| {
        let leads = |word: &&str| ["{", "then", "else", "do"].contains(word) || word.contains('=');
        command.split_whitespace().find(|word| !leads(word)) == Some(builtin)
    })
}

/// Joins commands. A spec saved on Windows has CRLF, whose CR the shell would take as part of a word.
fn lines(commands: &[&str]) -> String {
    commands.join("\n").replace("\r\n", "\n")
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
