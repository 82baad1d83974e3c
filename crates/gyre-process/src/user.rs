//! The account that commands run as.

use std::{fs::File, io};

use serde::{Deserialize, Serialize};

/// Unix only. To run commands as another user, the agent must be root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[cfg(unix)]
impl User {
    /// Looks up a user, by name or number, in the machine's user database.
    pub fn named(name: &str) -> io::Result<Self> {
        // `id` asks every name service, also where this program is linked statically.
        let ids = |flag: &str| {
            let output = std::process::Command::new("id")
                .args([flag, "--", name])
                .output()
                .map_err(crate::failed_to("run", "id".as_ref()))?;
            let ids = String::from_utf8_lossy(&output.stdout).split_whitespace().map(str::parse).collect();
            match ids {
                Ok::<Vec<u32>, _>(ids) if !ids.is_empty() && !name.is_empty() => Ok(ids),
                _ => {
                    Err(io::Error::new(io::ErrorKind::NotFound, format!("this machine has no user {name:?}")))
                }
            }
        };
        Ok(Self { uid: ids("-u")?[0], gid: ids("-g")?[0], groups: ids("-G")? })
    }

    pub(crate) fn give(&self, file: &File) -> io::Result<()> {
        std::os::unix::fs::fchown(file, Some(self.uid), Some(self.gid)).map_err(|error| {
            let message = format!("cannot act for user {}, which takes root: {error}", self.uid);
            io::Error::new(error.kind(), message)
        })
    }
}

#[cfg(windows)]
impl User {
    pub fn named(_name: &str) -> io::Result<Self> {
        Err(Self::unsupported())
    }

    pub(crate) fn give(&self, _file: &File) -> io::Result<()> {
        Err(Self::unsupported())
    }

    pub(crate) fn unsupported() -> io::Error {
        let message = "on Windows, commands run as the agent's own user: start the agent as the other user";
        io::Error::new(io::ErrorKind::Unsupported, message)
    }
}
