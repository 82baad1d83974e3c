//! The smallest program with a warden: `gyre-supervise FOLDER COMMAND` runs the command in that folder,
//! with its log there, and prints how it ended. Tests use it as their warden and as an agent to kill.

use std::{env, io, path::Path, time::Duration};

use gyre_process::{Program, Run, Script, Shell, Warden, WardenOptions};

fn main() -> io::Result<()> {
    gyre_process::warden_entry();
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [folder, command] = &arguments[..] else {
        return Err(io::Error::other("usage: gyre-supervise FOLDER COMMAND"));
    };
    let folder = Path::new(folder);
    let mut warden = Warden::start(WardenOptions {
        env: env::vars_os().collect(),
        scratch: folder.join("scratch"),
        log: folder.join("console.log"),
        ..WardenOptions::default()
    })?;
    let script = Script { shell: Shell::NATIVE, pre: &[], command: &command.to_string_lossy(), post: &[] };
    let program = Program::Script(&script);
    let exit = warden.run(&Run {
        id: 0,
        program,
        cwd: folder,
        env: &[],
        timeout: Duration::MAX,
        evidence_dir: None,
    })?;
    if let Some(log) = exit.small_log {
        std::fs::write(folder.join("console.log"), log)?;
    }
    println!("{:?}", exit.ending);
    Ok(())
}
