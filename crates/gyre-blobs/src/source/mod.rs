//! Turning folders, archives, URLs and a test's output into trees.

mod archive;
mod listing;
mod snapshot;
mod take;
mod url;

use std::path::Path;

pub use take::{Dropped, TakeLimits};
pub use url::{FetchOptions, cryptography, redact_url};

/// A link's target as a tree holds it.
fn link_target(path: &Path) -> Option<String> {
    let target = std::fs::read_link(path).ok()?.into_os_string().into_string().ok()?;
    Some(if cfg!(windows) { target.replace('\\', "/") } else { target })
}

/// The target of the link at `path` under `root`, unless it leads out of `root`.
fn inside_link(root: &Path, path: &str) -> Option<String> {
    let link_at = |path: &str| {
        let path = root.join(path);
        // A target that is not text cannot be kept, and an empty one counts as leading outside.
        path.is_symlink().then(|| link_target(&path).unwrap_or_default())
    };
    link_at(path).filter(|target| crate::tree::stays_inside(path, target, link_at))
}
