//! Finding the files that a test wrote.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::mirror::Record;
use crate::stamp::{FileType, Stamp};
use crate::sys;

/// Everything under `root` but folders, by relative path. A folder that cannot be listed stands for its content.
pub(super) fn scan(root: &Path) -> Vec<(PathBuf, Stamp)> {
    let mut found = Vec::new();
    let mut dirs: Vec<_> =
        fs::metadata(root).into_iter().map(|top| (PathBuf::new(), Stamp::from(top))).collect();
    while let Some((dir, stamp)) = dirs.pop() {
        let path = root.join(&dir);
        if stamp.mode & 0o500 != 0o500 {
            let _ = sys::set_mode(&path, stamp.mode | 0o500);
        }
        let listed = fs::read_dir(&path).and_then(|children| {
            for child in children {
                let child = child?;
                if let Some(meta) = crate::error::if_found(child.metadata())? {
                    if meta.is_dir() { &mut dirs } else { &mut found }
                        .push((dir.join(child.file_name()), meta.into()));
                }
            }
            io::Result::Ok(())
        });
        if listed.is_err() {
            found.push((dir, stamp));
        }
    }
    found
}

pub(super) fn was_written(root: &Path, name: &Path, now: &Stamp, before: Option<&Record>) -> bool {
    let same_data =
        |old: &Stamp| (old.identity, old.size, old.modified) == (now.identity, now.size, now.modified);
    match (now.kind, before) {
        (FileType::Other, _) => false,
        (FileType::Dir, _) => true,
        (_, Some(before)) if before.stamp == *now => false,
        (FileType::Symlink, before) => {
            !before.is_some_and(|it| same_data(&it.stamp)) && root.join(name).is_file()
        }
        // `chmod` and `ln` are not writes, but they look just like a write whose time was put back.
        (_, Some(before)) if same_data(&before.stamp) => !before.has_content(&root.join(name)),
        _ => true,
    }
}
