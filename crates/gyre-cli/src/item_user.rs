//! Readies an agent's data folder for items that run as another user.

use std::path::Path;

use crate::failure::{Failure, Result};
use crate::home::Home;

#[cfg(not(unix))]
pub fn prepare(name: &str, _: &Home, _: Option<&Path>, options: &mut gyre_agent::Options) -> Result<()> {
    options.user =
        Some(gyre_process::User::named(name).map_err(|error| Failure::bad_input(error.to_string()))?);
    Ok(())
}

#[cfg(unix)]
pub fn prepare(
    name: &str,
    home: &Home,
    token_file: Option<&Path>,
    options: &mut gyre_agent::Options,
) -> Result<()> {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

    const READ: u32 = 4;
    const WRITE: u32 = 2;
    const ENTER: u32 = 1;

    let user = gyre_process::User::named(name).map_err(|error| Failure::bad_input(error.to_string()))?;
    // SAFETY: both calls only touch numbers of this process. The mask lets items enter the agent's new folders.
    let (own_uid, _) = unsafe { (libc::geteuid(), libc::umask(0o022)) };
    if own_uid != 0 || user.uid == 0 {
        return Err(Failure::bad_input("--user takes an agent that is root, and a user who is not"));
    }
    let may = |right: u32, path: &Path| {
        // An owner can give itself any right.
        let grants = |file: fs::Metadata| {
            let shift = if user.groups.contains(&file.gid()) { 3 } else { 0 };
            file.uid() == user.uid || (file.mode() >> shift) & right != 0
        };
        path.metadata().is_ok_and(grants)
    };
    let refuse = |what: &str, path: &Path, help: &str| {
        Err(Failure::bad_input(format!("the user {name} {what} {}", path.display())).help(help))
    };
    if let Some(file) = token_file.filter(|file| may(READ, file)) {
        return refuse("can read the token in", file, "give that file to root, with mode 600");
    }
    if may(WRITE, &home.0) {
        return refuse(
            "can change the agent's files in",
            &home.0,
            "set GYRE_HOME to a folder that only root can write",
        );
    }
    if let Some(closed) = home.0.canonicalize()?.ancestors().skip(1).find(|folder| !may(ENTER, folder)) {
        return refuse(
            "cannot enter",
            closed,
            "set GYRE_HOME to a folder outside it, such as /var/lib/gyre-agent",
        );
    }

    // The data folder kept everything in it private. Now that items pass through it, each entry must do that.
    let items_home = home.0.join(format!("user-{}", user.uid));
    fs::create_dir_all(&items_home)?;
    chown(&items_home, Some(user.uid), Some(user.gid))?;
    let passages = [home.agents(), home.agent_cache()?.path().to_owned()];
    for entry in fs::read_dir(&home.0)? {
        let entry = entry?;
        if !passages.contains(&entry.path()) && !entry.file_type()?.is_symlink() {
            fs::set_permissions(entry.path(), fs::Permissions::from_mode(entry.metadata()?.mode() & 0o700))?;
        }
    }
    fs::set_permissions(&home.0, fs::Permissions::from_mode(home.0.metadata()?.mode() | 0o011))?;

    options.env = vec![
        ("HOME".into(), items_home.into()),
        ("USER".into(), name.into()),
        ("LOGNAME".into(), name.into()),
    ];
    options.user = Some(user);
    Ok(())
}
