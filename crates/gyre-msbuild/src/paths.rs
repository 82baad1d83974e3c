//! Paths as MSBuild sees them: text, in which either slash separates.

use std::borrow::Cow;
use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf};

pub(crate) const SLASHES: [char; 2] = ['/', '\\'];

/// On Unix, `\` becomes `/`.
pub(crate) fn native(path: &str) -> Cow<'_, str> {
    if cfg!(unix) && path.contains('\\') { path.replace('\\', "/").into() } else { path.into() }
}

/// Resolves `path` against `base`, and `.` and `..` by their spelling alone. A trailing slash is dropped.
pub fn full_path(base: &Path, path: &str) -> PathBuf {
    resolve_dots(&base.join(&*native(path)))
}

pub(crate) fn resolve_dots(path: &Path) -> PathBuf {
    let mut full = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(full.pop()),
            other => full.push(other),
        }
    }
    full
}

/// [`full_path`] as text, with any trailing slash kept.
pub(crate) fn full_text(base: &Path, path: &str) -> String {
    let full = text_of(&full_path(base, path));
    if path.ends_with(SLASHES) { with_trailing_slash(full) } else { full }
}

pub(crate) fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub(crate) fn with_trailing_slash(mut path: String) -> String {
    if !path.is_empty() && !path.ends_with(SLASHES) {
        path.push(MAIN_SEPARATOR);
    }
    path
}

/// The folder, with its trailing slash, and the file name.
pub(crate) fn split_file(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(SLASHES).map_or(0, |slash| slash + 1))
}

/// The file name's stem, and its extension with the dot.
pub(crate) fn split_extension(path: &str) -> (&str, &str) {
    let name = split_file(path).1;
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    (stem, if extension == "." { "" } else { extension })
}

/// .NET's `Path.GetDirectoryName`.
pub(crate) fn directory_name(path: &str) -> &str {
    let folder = split_file(path).0;
    match folder.trim_end_matches(SLASHES) {
        "" if folder.len() < path.len() => &folder[..folder.len().min(1)],
        trimmed => trimmed,
    }
}

/// .NET's `Path.Combine`.
pub(crate) fn combine<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    parts.into_iter().fold(String::new(), |joined, part| match &*native(part.as_ref()) {
        "" => joined,
        part if Path::new(part).has_root() => part.to_owned(),
        part => with_trailing_slash(joined) + part,
    })
}

/// The way from the folder `from` to `to`, both absolute. Empty if they are the same.
pub(crate) fn relative(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let ups = from.components().skip(shared).map(|_| Component::ParentDir);
    text_of(&ups.chain(to.components().skip(shared)).collect::<PathBuf>())
}

/// On Unix, MSBuild turns the backslashes of any text that starts with an existing folder.
pub(crate) fn adjust_if_path<'t>(text: &'t str, base: &Path) -> Cow<'t, str> {
    if !cfg!(unix) || !text.contains('\\') || ["$(", "@(", "\\\\"].iter().any(|s| text.starts_with(s)) {
        return text.into();
    }
    let mut turned = String::with_capacity(text.len());
    for c in text.chars().map(|c| if c == '\\' { '/' } else { c }) {
        if c != '/' || !turned.ends_with('/') {
            turned.push(c);
        }
    }
    let unquoted = ['"', '\''].iter().find_map(|&q| turned.strip_prefix(q)?.strip_suffix(q));
    let path = unquoted.unwrap_or(&turned);
    let exists = match path.match_indices('/').find(|&(index, _)| index > 0) {
        Some((end, _)) => base.join(&path[..end]).is_dir(),
        None => path.starts_with('/') && Path::new(path).exists(),
    };
    if exists { turned.into() } else { text.into() }
}

/// A text file in UTF-8, or in the encoding that its byte order mark names.
pub(crate) fn read_text(path: &Path) -> crate::Result<String> {
    use crate::Error;
    const MAX_BYTES: u64 = 512 << 20;

    let metadata = path.metadata().map_err(|error| Error::io("read", path, error))?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(Error::io("read", path, "it is not a plain file of at most 512 MiB"));
    }
    let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(Error::io("read", path, "it is not UTF-8, nor UTF-16 with a byte order mark"));
    }
    Ok(text.into_owned())
}
