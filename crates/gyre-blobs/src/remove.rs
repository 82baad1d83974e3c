//! Deleting what a test left behind, without following links or entering mounts.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::if_found;
use crate::stamp::{FileType, Stamp, now};
use crate::sys;

/// Removes whatever is at `path`, if anything is.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match if_found(Stamp::at(path))? {
        Some(stamp) => remove_known(path, stamp.kind),
        None => Ok(()),
    }
}

pub(crate) fn remove_known(path: &Path, kind: FileType) -> io::Result<()> {
    let remove_one = || if kind == FileType::Dir { fs::remove_dir(path) } else { sys::remove_file(path) };
    // Trying first tells a mount point, whose content is not ours to delete, from a folder that is merely full.
    match if_found(remove_one()) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            sys::unmount(path).map_err(|_| error)?;
            remove(path)
        }
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
            // Another user's folder may be writable though its mode cannot be changed.
            let _ = sys::set_mode(path, 0o700);
            match remove_children(path) {
                // Nested past the longest path; the library's way needs no paths.
                Err(error) if error.kind() == ErrorKind::InvalidFilename => fs::remove_dir_all(path),
                other => other.and_then(|()| remove_one()),
            }
        }
        other => other.map(drop),
    }
}

pub(crate) fn remove_children(dir: &Path) -> io::Result<()> {
    let children =
        fs::read_dir(dir)?.map(|child| child.and_then(|child| Ok((child.path(), child.file_type()?))));
    children
        .collect::<io::Result<Vec<_>>>()?
        .iter()
        .try_for_each(|(path, kind)| remove_known(path, (*kind).into()))
}

/// Frees the name `path` even if its content cannot be deleted, as when a container left root's files there.
pub(crate) fn remove_or_set_aside(path: &Path) -> io::Result<()> {
    remove(path).or_else(|error| {
        let aside = path.with_added_extension(format!("stuck-{:x}", now()));
        tracing::warn!("cannot delete {}: {error}; moving it to {}", path.display(), aside.display());
        fs::rename(path, aside)
    })
}
