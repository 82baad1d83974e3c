//! The folder that gives items the `helix` Python module and the `gyre` and `xharness` programs, with nothing installed.

use std::path::{Path, PathBuf};
use std::{fs, io};

const PYTHON_WRAPPER: &str = "helix-python";
pub(crate) const FILES: [(&str, &str); 4] = [
    ("helix/__init__.py", include_str!("../python/helix/__init__.py")),
    ("helix/public.py", include_str!("../python/helix/public.py")),
    ("helix/workitemutil.py", include_str!("../python/helix/workitemutil.py")),
    (PYTHON_WRAPPER, include_str!("../python/helix-python")),
];

pub(crate) struct Tools {
    pub dir: PathBuf,
    pub gyre: PathBuf,
}

impl Tools {
    pub fn install(dir: PathBuf) -> io::Result<Self> {
        write(&dir, &FILES)?;
        let gyre = std::env::current_exe()?;
        link(&gyre, &dir.join("gyre"))?;
        link(&gyre, &dir.join("xharness"))?;
        Ok(Self { dir, gyre })
    }

    /// The value of `HELIX_PYTHONPATH`. A batch file as a wrapper would end the script that starts it.
    pub fn python(&self) -> PathBuf {
        if cfg!(windows) { "python".into() } else { self.dir.join(PYTHON_WRAPPER) }
    }

    /// The folder to add to `PATH`.
    pub fn programs(&self) -> &Path {
        self.gyre.parent().filter(|_| cfg!(windows)).unwrap_or(&self.dir)
    }
}

/// Writes those of `files` that are missing or differ.
pub(crate) fn write(dir: &Path, files: &[(&str, &str)]) -> io::Result<()> {
    for (name, text) in files {
        let path = dir.join(name);
        if fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            continue;
        }
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        fs::File::create(&path).and_then(|file| make_executable(&file))?;
        fs::write(&path, text)?;
    }
    Ok(())
}

#[cfg(unix)]
fn make_executable(file: &fs::File) -> io::Result<()> {
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

#[cfg(unix)]
fn link(target: &Path, path: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|found| found == target) {
        return Ok(());
    }
    let _ = fs::remove_file(path);
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn make_executable(_file: &fs::File) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
fn link(_target: &Path, _path: &Path) -> io::Result<()> {
    Ok(())
}
