//! Listing one of the user's folders.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::inside_link;
use crate::parallel::walk;
use crate::stamp::{FileType, Stamp};
use crate::tree::{MAX_ENTRIES, check_path, join, too_many_entries};
use crate::{Entry, Error, Kind, Result};

pub(super) struct SourceFile {
    /// Its path in the tree.
    pub name: String,
    pub path: PathBuf,
    pub stamp: Stamp,
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<SourceFile>,
    pub others: Vec<Entry>,
}

/// The top folder, or one that a link led to. Links that stay inside it are kept as links.
struct Scope {
    root: PathBuf,
    /// How much of a name in the tree stands for `root`.
    prefix: usize,
    /// The links that were followed to get here.
    links: Vec<PathBuf>,
}

struct Dir {
    path: PathBuf,
    name: String,
    scope: Arc<Scope>,
}

/// All paths must be canonical.
pub(super) fn list(top: &Path, excluded: &[PathBuf]) -> Result<Listing> {
    let scope = Arc::new(Scope { root: top.into(), prefix: 0, links: Vec::new() });
    let mut all = Listing::default();
    let gather = |found: Listing| {
        all.files.extend(found.files);
        all.others.extend(found.others);
        if all.files.len() + all.others.len() > MAX_ENTRIES {
            return Err(Error::invalid(top.display(), too_many_entries()));
        }
        Ok(())
    };
    walk(Dir { path: top.into(), name: String::new(), scope }, |dir| visit(&dir, excluded), gather)?;
    Ok(all)
}

fn visit(dir: &Dir, excluded: &[PathBuf]) -> Result<(Listing, Vec<Dir>)> {
    let (mut found, mut below) = (Listing::default(), Vec::new());
    for child in fs::read_dir(&dir.path).map_err(Error::unreadable(&dir.path))? {
        let child = child.map_err(Error::unreadable(&dir.path))?;
        let mut path = child.path();
        let mut stamp = Stamp::from(child.metadata().map_err(Error::unreadable(&path))?);
        let name = join(&dir.name, file_name(&path)?);
        let mut scope = None;
        if stamp.kind == FileType::Symlink {
            if let Some(target) = inside_link(&dir.scope.root, &name[dir.scope.prefix..]) {
                found.others.push(Entry { path: name, mode: 0o777, kind: Kind::Symlink { target } });
                continue;
            }
            let followed = follow(path, &name, &dir.scope)?;
            path = followed.root.clone();
            stamp = Stamp::at(&path).map_err(Error::unreadable(&path))?;
            scope = Some(Arc::new(followed));
        }
        match stamp.kind {
            FileType::File => found.files.push(SourceFile { name, path, stamp }),
            FileType::Dir if excluded.contains(&path) => {}
            FileType::Dir => {
                check_path(&name).map_err(|reason| Error::invalid(dir.scope.root.display(), reason))?;
                found.others.push(Entry { path: name.clone(), mode: stamp.mode & 0o777, kind: Kind::Dir });
                below.push(Dir { path, name, scope: scope.unwrap_or_else(|| dir.scope.clone()) });
            }
            _ => tracing::warn!("skipping {}, which is not a file, folder or link", path.display()),
        }
    }
    Ok((found, below))
}

fn follow(link: PathBuf, name: &str, from: &Scope) -> Result<Scope> {
    let refuse = |reason: String| Error::invalid(link.display(), reason);
    let root = fs::canonicalize(&link).map_err(|error| {
        refuse(format!("this link leads out of the payload, and its target cannot be copied: {error}"))
    })?;
    let links = [&from.links[..], std::slice::from_ref(&link)].concat();
    if links.iter().any(|link| link.starts_with(&root)) {
        return Err(refuse(format!("this link leads to {}, which contains it", root.display())));
    }
    Ok(Scope { root, prefix: name.len() + 1, links })
}

pub(super) fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.ok_or_else(|| Error::invalid(path.display(), "its name is not valid Unicode; rename it"))
}
