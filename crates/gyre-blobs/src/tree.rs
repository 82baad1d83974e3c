//! The listing of a folder, and its stored form.

use std::collections::HashSet;
use std::ops::Range;

use gyre_digest::Digest;
use serde::{Deserialize, Serialize};

/// Followed by the entries in postcard's encoding. Stored trees must open for ever: to change `Entry` or `Kind`,
/// add a version and keep reading this one.
const HEADER: &[u8] = b"gyre tree 1\n";
pub(crate) const MAX_ENTRIES: usize = 1_000_000;
pub(crate) const MAX_MANIFEST_BYTES: u64 = 256 << 20;
const MAX_PATH_BYTES: usize = 3072;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 256;
/// More than any system follows.
const MAX_LINK_HOPS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Relative, with `/` between names.
    pub path: String,
    /// Unix permission bits, at most `0o777`.
    pub mode: u32,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File { digest: Digest, size: u64 },
    Dir,
    Symlink { target: String },
}

impl Kind {
    pub(crate) fn link_target(&self) -> Option<String> {
        match self {
            Self::Symlink { target } => Some(target.clone()),
            _ => None,
        }
    }
}

impl Entry {
    /// The digest and size, if this is a file.
    pub fn file(&self) -> Option<(Digest, u64)> {
        match self.kind {
            Kind::File { digest, size } => Some((digest, size)),
            _ => None,
        }
    }
}

/// Every parent is listed as a folder, and neither a path nor a link leads outside.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tree {
    entries: Vec<Entry>,
}

impl Tree {
    pub(crate) fn new(entries: Vec<Entry>) -> Result<Self, String> {
        if entries.len() > MAX_ENTRIES {
            return Err(too_many_entries());
        }
        if !entries.is_sorted_by(|a, b| a.path < b.path) {
            return Err("its entries are not in order".into());
        }
        let tree = Self { entries };
        let mut checked_parent = "";
        for Entry { path, mode, kind } in &tree.entries {
            check_path(path)?;
            if *mode > 0o777 {
                return Err(format!("{path:?} has the special mode {mode:o}"));
            }
            if let Some((parent, _)) = path.rsplit_once('/').filter(|(parent, _)| *parent != checked_parent) {
                if tree.get(parent).is_none_or(|parent| parent.kind != Kind::Dir) {
                    return Err(format!("{path:?} is inside {parent:?}, which is not a folder"));
                }
                checked_parent = parent;
            }
            if let Kind::Symlink { target } = kind
                && !stays_inside(path, target, |path| tree.get(path)?.kind.link_target())
            {
                return Err(format!("the link {path:?} leads outside, to {target:?}"));
            }
        }
        Ok(tree)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let body = bytes.strip_prefix(HEADER).ok_or("it is not a tree, or was made by a newer Gyre")?;
        if postcard::from_bytes::<usize>(body).is_ok_and(|count| count > MAX_ENTRIES) {
            return Err(too_many_entries());
        }
        Self::new(postcard::from_bytes(body).map_err(|error| format!("it is malformed: {error}"))?)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(&self.entries, HEADER.to_vec()).expect("entries are plain data")
    }

    /// Sorted by path, so a folder comes before its content.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.entries
            .binary_search_by(|entry| entry.path.as_str().cmp(path))
            .ok()
            .map(|index| &self.entries[index])
    }

    /// Path, digest and size of each file.
    pub fn files(&self) -> impl Iterator<Item = (&str, Digest, u64)> {
        self.entries
            .iter()
            .filter_map(|entry| entry.file().map(|(digest, size)| (&*entry.path, digest, size)))
    }

    /// The content that the tree needs, each piece once, with its size.
    pub fn blobs(&self) -> Vec<(Digest, u64)> {
        let mut seen = HashSet::new();
        self.entries.iter().filter_map(Entry::file).filter(|blob| seen.insert(*blob)).collect()
    }

    /// The sum of the files' sizes.
    pub fn size(&self) -> u64 {
        self.files().fold(0, |sum, (_, _, size)| sum.saturating_add(size))
    }

    /// The entries inside the folder at `index`, at any depth.
    pub(crate) fn below(&self, index: usize) -> Range<usize> {
        let prefix = format!("{}/", self.entries[index].path);
        let start = index + self.entries[index..].partition_point(|entry| entry.path < prefix);
        start..start + self.entries[start..].partition_point(|entry| entry.path.starts_with(&prefix))
    }
}

pub(crate) fn too_many_entries() -> String {
    format!("it has more than {MAX_ENTRIES} files and folders")
}

pub(crate) fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() || name.is_empty() { [parent, name].concat() } else { [parent, "/", name].concat() }
}

pub(crate) fn check_path(path: &str) -> Result<(), String> {
    let (mut depth, mut longest, mut is_odd) = (0, 0, path.contains('\0'));
    for name in path.split('/') {
        depth += 1;
        longest = longest.max(name.len());
        is_odd |= matches!(name, "" | "." | "..");
    }
    let fault = if path.len() > MAX_PATH_BYTES {
        format!("is longer than {MAX_PATH_BYTES} bytes")
    } else if depth > MAX_DEPTH {
        format!("is more than {MAX_DEPTH} folders deep")
    } else if longest > MAX_NAME_BYTES {
        format!("has a name longer than {MAX_NAME_BYTES} bytes")
    } else if is_odd {
        "is not a plain relative path".into()
    } else {
        return Ok(());
    };
    Err(format!("{:?} {fault}", &path[..path.floor_char_boundary(200)]))
}

/// A path from an archive or a spec as a tree holds it. The top folder is the empty string.
pub(crate) fn normalize(path: &str) -> Result<String, String> {
    let outside = || format!("{path:?} leads outside");
    if is_absolute(path) {
        return Err(outside());
    }
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop().ok_or_else(outside)?),
            name => names.push(name),
        }
    }
    let path = names.join("/");
    if !path.is_empty() {
        check_path(&path)?;
    }
    Ok(path)
}

fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/', ..])
}

/// Follows the link at `path` as the system would, through the other links that `link_at` knows.
pub(crate) fn stays_inside(path: &str, target: &str, link_at: impl Fn(&str) -> Option<String>) -> bool {
    let mut place: Vec<String> = path.split('/').map(String::from).collect();
    let mut ahead = Vec::new();
    let mut target = target.to_owned();
    for _ in 0..MAX_LINK_HOPS {
        if target.is_empty() || target.len() > MAX_PATH_BYTES || target.contains('\0') || is_absolute(&target)
        {
            return false;
        }
        place.pop();
        ahead.extend(target.rsplit('/').map(String::from));
        target = loop {
            let Some(name) = ahead.pop() else { return true };
            match name.as_str() {
                "" | "." => {}
                ".." if place.pop().is_none() => return false,
                ".." => {}
                _ => {
                    place.push(name);
                    if let Some(next) = link_at(&place.join("/")) {
                        break next;
                    }
                }
            }
        };
    }
    // A loop leads nowhere.
    true
}
