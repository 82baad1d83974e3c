//! Payloads: a path or URL whose kind is plain to see, or a table that names the kind.

use std::path::PathBuf;

use gyre_core::job::Source;

use super::node::Node;
use super::scope::Scope;
use crate::PlanError;

const ARCHIVE_ENDINGS: &[&str] = &[".zip", ".tar", ".tar.gz", ".tgz", ".tar.zst"];

pub(super) fn read(node: Node, scope: Scope) -> Result<Source, PlanError> {
    if !node.value().is_table() {
        return by_looks(node, scope);
    }
    let [entry] = node.table(&["directory", "archive", "file", "url"])?.entries()?[..] else {
        return Err(node.expected("a path, or a table with one of `directory`, `archive`, `file`, `url`"));
    };
    Ok(match entry.key {
        "directory" => Source::Directory(path(entry, scope)?),
        "archive" => Source::Archive(path(entry, scope)?),
        "file" => Source::File(path(entry, scope)?),
        _ => Source::Url(scope.text(entry)?),
    })
}

fn by_looks(node: Node, scope: Scope) -> Result<Source, PlanError> {
    let text = scope.text(node)?;
    if text.contains("://") {
        return Ok(Source::Url(text));
    }
    let (path, lower_case) = (path(node, scope)?, text.to_ascii_lowercase());
    Ok(if path.is_dir() {
        Source::Directory(path)
    } else if ARCHIVE_ENDINGS.iter().any(|ending| lower_case.ends_with(ending)) {
        Source::Archive(path)
    } else {
        Source::File(path)
    })
}

/// An absolute path, from one that starts at the spec's folder and has either kind of slash.
pub(super) fn path(node: Node, scope: Scope) -> Result<PathBuf, PlanError> {
    let text = scope.text(node)?;
    if text.is_empty() {
        return Err(node.expected("a path; the spec's own folder is \".\""));
    }
    Ok(node.spec_folder().join(text.replace('\\', "/")).components().collect())
}
