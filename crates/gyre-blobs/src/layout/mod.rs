//! Putting trees on disk for tests to use.

mod changes;
mod checkout;
mod export;
mod folder;
mod mirror;
#[cfg(target_os = "linux")]
mod overlay;
mod scratch;
mod slot;
mod survey;
mod workspace;

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use checkout::Checkout;
pub use scratch::Scratch;
pub(crate) use slot::Slot;
pub use workspace::Workspace;

use crate::{Entry, Error, Kind, Result, sys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LayOut {
    /// Makes the `*.sh` files of the top folder executable, as Helix does.
    pub executable_scripts: bool,
    pub access: Access,
}

/// Who may write to laid-out files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// They belong to this process's user.
    #[default]
    Private,
    /// They belong to another user. Needs root.
    Owner { uid: u32, gid: u32 },
    /// Every user may do what their owner may.
    Everyone,
}

impl Access {
    fn mode(self, mode: u32) -> u32 {
        match self {
            Self::Everyone => (mode >> 6 & 0o7) * 0o111,
            _ => mode,
        }
    }

    fn give(self, path: &Path) -> io::Result<()> {
        match self {
            Self::Owner { uid, gid } => sys::set_owner(path, uid, gid),
            _ => Ok(()),
        }
    }
}

impl LayOut {
    fn mode(self, entry: &Entry) -> u32 {
        let is_script = entry.kind != Kind::Dir && entry.path.ends_with(".sh") && !entry.path.contains('/');
        self.access.mode(entry.mode | if self.executable_scripts && is_script { 0o111 } else { 0 })
    }
}

/// Where an entry goes. On Windows some names would lead elsewhere, or to a device.
fn place(root: &Path, entry: &Entry) -> Result<PathBuf> {
    if !cfg!(windows) {
        return Ok(root.join(&entry.path));
    }
    let link_is_odd = entry.kind.link_target().is_some_and(|target| target.contains(['\\', ':']));
    if link_is_odd || !entry.path.split('/').all(windows_allows) {
        return Err(Error::invalid(format!("{:?}", entry.path), "Windows does not allow this name"));
    }
    Ok(root.join(entry.path.replace('/', "\\")))
}

fn windows_allows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_ascii_uppercase();
    let is_device = matches!(
        stem.as_bytes(),
        b"CON" | b"PRN" | b"AUX" | b"NUL" | [b'C', b'O', b'M', b'1'..=b'9'] | [b'L', b'P', b'T', b'1'..=b'9']
    );
    !is_device && !name.ends_with(['.', ' ']) && !name.contains(|c| c < ' ' || r#"\:*?"<>|"#.contains(c))
}

/// On Windows a link must say whether it leads to a folder.
fn make_link(target: &str, path: &Path) -> io::Result<()> {
    sys::symlink(target, path, cfg!(windows) && path.with_file_name(target).is_dir())
}
