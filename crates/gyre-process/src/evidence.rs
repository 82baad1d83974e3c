//! What a hung tree was doing: its processes and, where the machine has the means, their stacks and dumps.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use crate::{Run, User, failed_to, platform, process::Process, replace_file};

const MAX_PROCESSES_IN_LOG: usize = 40;
const MAX_PROCESSES_EXAMINED: usize = 8;

/// Programs that only wait for something else, so that their stacks say nothing.
const BYSTANDERS: &[&str] = &[
    "sh",
    "dash",
    "bash",
    "ash",
    "zsh",
    "busybox",
    "coreutils",
    "sleep",
    "cat",
    "tee",
    "tail",
    "timeout",
    "xargs",
    "sudo",
    "time",
    "make",
    "yes",
    "cmd",
    "conhost",
    "ping",
];

pub(crate) struct Investigator<'a> {
    pub run: &'a Run<'a>,
    pub base_env: &'a [(OsString, OsString)],
    pub user: Option<&'a User>,
    pub budget: Duration,
}

impl Investigator<'_> {
    /// Records `tree`, listed parents first, and returns a summary for the log.
    /// `pause` waits a moment, and returns false if there is no time to lose.
    pub fn record(&self, tree: &[Process], pause: impl FnMut() -> bool) -> String {
        let mut lines =
            vec![format!("timed out after {:?}. These processes were running:", self.run.timeout)];
        let shown: Vec<_> = tree.iter().map(|process| process.concealing(self.base_env)).collect();
        lines.extend(shown.iter().take(MAX_PROCESSES_IN_LOG).map(Process::line));
        if tree.len() > MAX_PROCESSES_IN_LOG {
            lines.push(format!("  and {} more", tree.len() - MAX_PROCESSES_IN_LOG));
        }
        if let Some(folder) = self.run.evidence_dir {
            match self.write_tree(&shown, folder) {
                Ok(()) => lines.extend(self.examine(tree, folder, pause)),
                Err(error) => lines.push(format!("No evidence was kept: {error}")),
            }
        }
        lines.join("\n")
    }

    fn write_tree(&self, tree: &[Process], folder: &Path) -> io::Result<()> {
        if !folder.exists() {
            fs::create_dir_all(folder).map_err(failed_to("create", folder))?;
            self.user.map_or(Ok(()), |user| user.give(&File::open(folder)?))?;
        }
        let mut text: String = tree.iter().map(|process| process.line() + "\n").collect();
        for process in tree.iter().take(MAX_PROCESSES_IN_LOG) {
            text += &format!("\nProcess {}: {}\n", process.pid, crate::mask::masked(&process.command_line));
            text += &platform::describe_threads(process.pid);
        }
        let path = folder.join("processes.txt");
        replace_file(&path)?.write_all(text.as_bytes()).map_err(failed_to("write", &path))
    }

    /// Runs debuggers side by side, and says how each fared.
    fn examine(&self, tree: &[Process], folder: &Path, mut pause: impl FnMut() -> bool) -> Vec<String> {
        if self.budget.is_zero() {
            return Vec::new();
        }
        let started = Instant::now();
        let mut suspects: Vec<_> = tree.iter().filter(|process| !is_bystander(process)).collect();
        // The test itself is usually deepest, below its runners.
        suspects.sort_by_key(|process| std::cmp::Reverse(process.depth));
        let mut debuggers = Vec::new();
        let mut lines = Vec::new();
        for process in suspects.into_iter().take(MAX_PROCESSES_EXAMINED) {
            let Some(argv) = self.debugger_for(process, folder) else { continue };
            let tool = Path::new(&argv[0]).file_stem().unwrap_or_default().display();
            let report = format!("{}.{tool}.txt", process.pid);
            match self.start(&argv, &folder.join(&report)) {
                Ok(child) => debuggers.push((child, format!("{tool} on process {}", process.pid), report)),
                Err(error) => lines.push(format!("{tool} did not start: {error}")),
            }
        }
        let is_running = |child: &mut Child| matches!(child.try_wait(), Ok(None));
        while debuggers.iter_mut().any(|(child, ..)| is_running(child))
            && started.elapsed() < self.budget
            && pause()
        {}
        for (mut child, what, report) in debuggers {
            let outcome = match child.try_wait() {
                Ok(Some(status)) if status.success() => "finished",
                Ok(None) => "ran out of time",
                _ => "failed",
            };
            // The caller's sweep of the tree collects it.
            let _ = child.kill();
            lines.push(format!("{what} {outcome}: see {report}"));
        }
        lines
    }

    /// The best tool on this machine for the process, with its arguments.
    fn debugger_for(&self, process: &Process, folder: &Path) -> Option<Vec<OsString>> {
        let pid = process.pid.to_string();
        let files = platform::loaded_files(process.pid);
        let with = |program: PathBuf, arguments: &[&str]| {
            Some([program.into()].into_iter().chain(arguments.iter().map(OsString::from)).collect::<Vec<_>>())
        };
        let on_path = |name: &str, arguments: &[&str]| with(self.find(name)?, arguments);
        let loaded = |stem: &str| {
            files.iter().find(|file| {
                let name = file.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
                name.strip_prefix("lib").unwrap_or(&name).starts_with(stem)
            })
        };
        let dotnet = || {
            let tool = loaded("coreclr")?.with_file_name(executable_name("createdump"));
            // createdump takes the name as a template, in which % is special.
            let dump = folder.join(format!("{pid}.dmp")).to_string_lossy().replace('%', "%%");
            with(tool.is_file().then_some(tool)?, &["--normal", "--name", &dump, &pid])
        };
        let java = || {
            let mut homes = loaded("jvm")?.ancestors().skip(2).take(3);
            let own = homes.find_map(|home| {
                Some(home.join("bin").join(executable_name("jstack"))).filter(|tool| tool.is_file())
            });
            with(own.or_else(|| self.find("jstack"))?, &["-l", &pid])
        };
        let python = || loaded("python").and_then(|_| on_path("py-spy", &["dump", "--pid", &pid]));
        let gdb = ["-nx", "-batch", "-iex", "set auto-load no", "-ex", "thread apply all bt 100", "-p", &pid];
        dotnet()
            .or_else(java)
            .or_else(python)
            .or_else(|| cfg!(target_os = "macos").then(|| on_path("sample", &[&pid, "1"]))?)
            .or_else(|| cfg!(windows).then(|| on_path("cdb", &["-pv", "-p", &pid, "-c", "~*k;q"]))?)
            .or_else(|| on_path("eu-stack", &["-m", "-p", &pid]))
            .or_else(|| on_path("gdb", &gdb))
            .or_else(|| on_path("lldb", &["-x", "-b", "-p", &pid, "-o", "thread backtrace all"]))
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        find_program(executable_name(name).as_ref(), self.base_env, self.run)
    }

    /// Debuggers run as the command's user, since the command has a say in which program that is.
    fn start(&self, argv: &[OsString], report: &Path) -> io::Result<Child> {
        let output = replace_file(report)?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).env_clear().envs(self.base_env.iter().cloned());
        // Fetching symbols would use up the budget.
        command.env_remove("DEBUGINFOD_URLS");
        command.stdin(Stdio::null()).stderr(output.try_clone()?).stdout(output);
        platform::start_debugger(command, self.user)
    }
}

fn is_bystander(process: &Process) -> bool {
    let name = process.name.to_ascii_lowercase();
    // A script goes by its own name, but its first loaded file is the shell.
    let files = platform::loaded_files(process.pid);
    let program = files.first().and_then(|file| file.file_stem()?.to_str());
    process.command_line.is_empty()
        || BYSTANDERS.contains(&name.trim_end_matches(".exe"))
        || program.is_some_and(|program| BYSTANDERS.contains(&program))
}

fn executable_name(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}

/// Looks for a program on the `PATH` that `run` has.
pub(crate) fn find_program(name: &OsStr, base_env: &[(OsString, OsString)], run: &Run) -> Option<PathBuf> {
    let base = base_env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()));
    let added = run.env.iter().map(|&(name, value)| (OsStr::new(name), value));
    let is_path = |name: &OsStr| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
    let path =
        base.chain(added).rfind(|(name, _)| is_path(name)).map_or("/usr/bin:/bin".as_ref(), |(_, path)| path);
    let mut candidates = std::env::split_paths(path).map(|folder| run.cwd.join(folder).join(name));
    candidates.find(|file| platform::is_executable(file))
}
