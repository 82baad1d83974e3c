//! The name under which a spec's history is kept, when the spec gives none.

use std::fs;
use std::path::{Path, PathBuf};

/// The repository's name and the spec's path within it, so that every checkout agrees.
/// Outside a repository, the spec's folder stands in for one.
pub(crate) fn default_name(spec: &Path) -> String {
    let folder = spec.parent().unwrap_or(spec);
    let root = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder);
    let mut name =
        origin_name(root).unwrap_or_else(|| root.file_name().unwrap_or_default().to_string_lossy().into());
    for part in spec.strip_prefix(root).unwrap_or(spec) {
        name.push('/');
        name.push_str(&part.to_string_lossy());
    }
    name
}

/// CI systems check out into folders such as `s`, so the remote names a repository better than its folder.
fn origin_name(root: &Path) -> Option<String> {
    let config = fs::read_to_string(git_folder(root)?.join("config")).ok()?;
    let (_, url) = config
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != r#"[remote "origin"]"#)
        .skip(1)
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='))
        .find(|(key, _)| key.trim() == "url")?;
    let last = url.trim().trim_matches('"').rsplit(['/', '\\', ':']).find(|p| !matches!(*p, "" | ".git"))?;
    Some(last.trim_end_matches(".git").to_owned())
}

/// In a submodule or a linked worktree, `.git` is a file that points at the real folder.
fn git_folder(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    let Ok(pointer) = fs::read_to_string(&dot_git) else { return Some(dot_git) };
    let own = root.join(pointer.strip_prefix("gitdir:")?.trim());
    Some(match fs::read_to_string(own.join("commondir")) {
        Ok(common) => own.join(common.trim()),
        Err(_) => own,
    })
}
