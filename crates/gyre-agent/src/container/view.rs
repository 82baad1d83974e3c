//! What an item sees in its container. Its folders are under `/gyre`, since the agent's own paths could lead
//! through folders of the image that its user may not enter.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use super::image::Image;
use crate::environment::{self, Places};
use crate::executor::Launch;
use crate::tools::{self, Tools};

pub(super) const WORK: &str = "/gyre/work";
pub(super) const SCRIPTS: &str = "/gyre/scripts";
pub(super) const KEEPER: &str = "/gyre/tools/container/keeper";
pub(super) const LAUNCHER: &str = "/gyre/tools/container/launcher";
const UPLOAD: &str = "/gyre/upload";
const DUMPS: &str = "/gyre/dumps";
const MAIL: &str = "/gyre/mail";
const SHARED: &str = "/gyre/shared";
const TOOLS: &str = "/gyre/tools";
const LOG: &str = "/gyre/console.log";
/// The one file among the scripts that they write to.
const STATUS_FILE: &str = "status";

const OWN_TOOLS: [(&str, &str); 3] = [
    ("gyre", include_str!("scripts/gyre")),
    ("container/keeper", include_str!("scripts/keeper")),
    ("container/launcher", include_str!("scripts/launcher")),
];

pub(super) fn install_tools(dir: &Path) -> io::Result<()> {
    tools::write(dir, &tools::FILES).and_then(|()| tools::write(dir, &OWN_TOOLS))?;
    [".", "helix", "container"].iter().try_for_each(|folder| set_mode(&dir.join(folder), 0o755))
}

/// Lets every user use the files that the agent has put in `folder`, whatever the agent's umask.
pub(super) fn open_up(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| set_mode(&entry?.path(), 0o666))
}

#[cfg(unix)]
pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
pub(super) fn set_mode(_path: &Path, _mode: u32) -> io::Result<()> {
    Ok(())
}

pub(super) fn mounts(launch: &Launch<'_>, tools: &Path, scripts: &Path) -> Vec<Value> {
    let bind = |source: &Path, target: &str, read_only: bool| json!({"Type": "bind", "Source": source.to_string_lossy(), "Target": target, "ReadOnly": read_only});
    let folders = launch.folders;
    let mut mounts = vec![
        bind(folders.work.path(), WORK, false),
        bind(folders.upload.path(), UPLOAD, false),
        bind(folders.dumps.path(), DUMPS, false),
        bind(folders.mail.path(), MAIL, false),
        bind(launch.shared, SHARED, false),
        bind(tools, TOOLS, true),
        bind(scripts, SCRIPTS, true),
        bind(&folders.log, LOG, true),
    ];
    // Mounted by itself, so that the item cannot put a link or a pipe in its place.
    let status = scripts.join(STATUS_FILE);
    mounts.extend(status.exists().then(|| bind(&status, &format!("{SCRIPTS}/{STATUS_FILE}"), false)));
    mounts
}

/// The item's variables, laid over the image's, each as `NAME=VALUE`.
pub(super) fn variables(launch: &Launch<'_>, image: &Image) -> Vec<String> {
    let path = Path::new;
    let places = Places {
        work: path(WORK),
        upload: path(UPLOAD),
        dumps: path(DUMPS),
        mail: path(MAIL),
        log: path(LOG),
        tools: &Tools { dir: TOOLS.into(), gyre: path(TOOLS).join("gyre") },
    };
    let moved = [(launch.shared, SHARED), (launch.folders.mail.path(), MAIL)];
    let inside = |value: &OsString| {
        let found = moved.iter().find_map(|(from, to)| Some((to, Path::new(value).strip_prefix(from).ok()?)));
        found.map_or_else(
            || value.clone(),
            |(to, rest)| path(to).iter().chain(rest).collect::<PathBuf>().into(),
        )
    };
    let mut variables = std::collections::BTreeMap::from_iter(environment::of_places(&places, &image.env));
    variables.insert("HELIX_DOCKER_ENTRYPOINT".into(), LAUNCHER.into());
    variables.extend(launch.variables.iter().map(|(name, value)| (name.into(), inside(value))));
    variables.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
}
