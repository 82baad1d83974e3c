//! Finds the spec that the user means, and tells its kind.

use std::fs;
use std::path::{Path, PathBuf};

use crate::PlanError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Toml,
    Helix,
}

#[derive(Debug)]
pub(crate) struct Spec {
    /// Absolute.
    pub path: PathBuf,
    pub kind: Kind,
}

impl Spec {
    /// `given` is a file or a folder; empty means the current folder.
    pub fn find(given: &Path) -> Result<Self, PlanError> {
        let given = if given.as_os_str().is_empty() { Path::new(".") } else { given };
        let path = absolute(given).map_err(|cause| PlanError::unreadable(given, cause))?;
        if path.is_dir() {
            return Self::in_folder(&path);
        }
        match extension(&path).as_str() {
            "toml" => Ok(Self { path, kind: Kind::Toml }),
            other if other.ends_with("proj") || matches!(other, "props" | "targets" | "xml") => {
                Ok(Self { path, kind: Kind::Helix })
            }
            _ => Err(PlanError::new(format!("{} is not a kind of spec that Gyre knows", given.display()))
                .help("name a gyre.toml or a Helix project (*.proj)")),
        }
    }

    fn in_folder(folder: &Path) -> Result<Self, PlanError> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder).map_err(|cause| PlanError::unreadable(folder, cause))? {
            let entry = entry.map_err(|cause| PlanError::unreadable(folder, cause))?;
            let path = entry.path();
            if entry.file_name().eq_ignore_ascii_case("gyre.toml") {
                found.push(Self { path, kind: Kind::Toml });
            } else if extension(&path) == "proj" && path.is_file() {
                found.push(Self { path, kind: Kind::Helix });
            }
        }
        if found.len() > 1 {
            let mut names: Vec<_> = found.iter().filter_map(|spec| spec.path.file_name()?.to_str()).collect();
            names.sort_unstable();
            let message = format!("{} holds several specs: {}", folder.display(), names.join(", "));
            return Err(PlanError::new(message).help("name the one that you mean"));
        }
        found.pop().ok_or_else(|| {
            PlanError::new(format!("{} holds no gyre.toml and no *.proj", folder.display()))
                .help("name a spec, or write a gyre.toml with an [[item]] that has a name and a command")
        })
    }
}

/// Resolves `..` and links in the folders, but not a link to the spec: its paths start from where it is seen.
fn absolute(given: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(given)?;
    match (fs::metadata(&path)?.is_dir(), path.parent(), path.file_name()) {
        (false, Some(folder), Some(name)) => Ok(dunce::canonicalize(folder)?.join(name)),
        _ => dunce::canonicalize(path),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
