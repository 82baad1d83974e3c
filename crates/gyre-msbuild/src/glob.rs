//! Wildcards: finding files, and matching the names of items.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use crate::error::{Error, Result, bail, quoted};
use crate::escape::unescape;
use crate::paths::{self, SLASHES};

#[derive(Debug)]
pub(crate) struct Glob {
    /// The folders before the first wildcard, as typed.
    fixed: String,
    root: PathBuf,
    base: PathBuf,
    /// The patterns below `root`. The last is the file's.
    segments: Vec<String>,
}

impl Glob {
    /// `None` if MSBuild takes the text as a plain name: it has no wildcard, or is not a legal pattern.
    pub fn parse(escaped: &str, base: &Path) -> Option<Self> {
        if !escaped.contains(['*', '?']) || ["%2a", "%2A", "%3f", "%3F"].iter().any(|e| escaped.contains(e)) {
            return None;
        }
        let text = paths::native(&unescape(escaped)).into_owned();
        if text.rfind(':').is_some_and(|colon| colon != 1) {
            return None;
        }
        let fixed = paths::split_file(&text[..text.find(['*', '?'])?]).0;
        let rest = text[fixed.len()..].split(SLASHES).filter(|segment| !matches!(*segment, "" | "."));
        let mut segments: Vec<_> = rest.map(str::to_owned).collect();
        if segments.iter().any(|segment| segment == ".." || (segment.contains("**") && segment != "**")) {
            return None;
        }
        match segments.last_mut()? {
            _ if text.ends_with(SLASHES) => segments.push(String::new()),
            file if file == "**" => segments.push("*".to_owned()),
            file if file == "*.*" => file.truncate(1),
            _ => {}
        }
        Some(Self {
            fixed: if cfg!(unix) { fixed.replace("//", "/") } else { fixed.to_owned() },
            root: paths::full_path(base, fixed),
            base: base.to_owned(),
            segments,
        })
    }

    pub fn matches(&self, full_path: &Path) -> bool {
        let mut parts = full_path.iter().map(|part| part.to_string_lossy());
        let is_below =
            self.root.iter().all(|fixed| parts.next().is_some_and(|part| fixed.eq_ignore_ascii_case(&*part)));
        is_below && self.matches_below(&parts.collect::<Vec<_>>())
    }

    fn matches_below(&self, parts: &[impl AsRef<str>]) -> bool {
        let fits = |segment: &String, part: &_| name_matches(segment, AsRef::as_ref(part), false);
        wildcard_match(&self.segments, parts, |segment| segment == "**", fits)
    }

    /// The folders of `path` that the wildcards stand for.
    pub fn recursive_dir(&self, path: &str) -> String {
        let full = paths::full_path(&self.base, path);
        let below = full.parent().and_then(|folder| folder.strip_prefix(&self.root).ok());
        let below = below.filter(|_| {
            Path::new(path).has_root() == Path::new(&self.fixed).has_root() && self.matches(&full)
        });
        below.map(|below| paths::with_trailing_slash(paths::text_of(below))).unwrap_or_default()
    }

    /// The files that match, sorted, each starting as the pattern does.
    pub fn files(&self) -> Result<Vec<String>> {
        if self.root.parent().is_none() && self.segments[0] == "**" {
            let pattern = format!("{}{}", self.fixed, self.segments.join("/"));
            bail!("{} would search the whole disk; is a property before it empty?", quoted(&pattern));
        }
        let plain = self.segments.iter().take_while(|segment| *segment != "**").count();
        let depth = if plain == self.segments.len() { plain } else { usize::MAX };
        let walk = walkdir::WalkDir::new(&self.root).follow_links(true).min_depth(1).max_depth(depth);
        let may_match = |entry: &walkdir::DirEntry| {
            let level = entry.depth() - 1;
            level >= plain || name_matches(&self.segments[level], &entry.file_name().to_string_lossy(), false)
        };
        let mut files = Vec::new();
        for entry in walk.into_iter().filter_entry(may_match) {
            let entry = match entry {
                Ok(entry) if !entry.file_type().is_dir() => entry,
                Err(error) if error.io_error().is_some_and(|e| e.kind() == ErrorKind::PermissionDenied) => {
                    return Err(Error::new(format!("cannot search for files: {error}")));
                }
                // Folders, and links that dangle or loop.
                _ => continue,
            };
            let below = entry.path().strip_prefix(&self.root).unwrap_or(entry.path()).to_string_lossy();
            if self.matches_below(&below.split(MAIN_SEPARATOR).collect::<Vec<_>>()) {
                files.push(format!("{}{below}", self.fixed));
            }
        }
        files.sort_by_cached_key(|file| (file.to_uppercase(), file.clone()));
        Ok(files)
    }
}

/// Matches one name against a pattern with `*` and `?`.
pub(crate) fn name_matches(pattern: &str, name: &str, case_matters: bool) -> bool {
    if pattern.is_ascii() && name.is_ascii() {
        let fits = |p: &u8, c: &u8| *p == b'?' || p == c || (!case_matters && p.eq_ignore_ascii_case(c));
        return wildcard_match(pattern.as_bytes(), name.as_bytes(), |p| *p == b'*', fits);
    }
    let letters =
        |text: &str| if case_matters { text.into() } else { text.to_lowercase() }.chars().collect::<Vec<_>>();
    wildcard_match(&letters(pattern), &letters(name), |p| *p == '*', |p, c| *p == '?' || p == c)
}

/// Only the latest star ever needs to give way, so this takes no exponential time.
fn wildcard_match<P, T>(
    pattern: &[P],
    text: &[T],
    is_star: fn(&P) -> bool,
    fits: impl Fn(&P, &T) -> bool,
) -> bool {
    let (mut p, mut t, mut star) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), star) {
            (Some(next), _) if is_star(next) => {
                p += 1;
                star = Some((p, t));
            }
            (Some(next), _) if fits(next, &text[t]) => (p, t) = (p + 1, t + 1),
            (_, Some((after, taken))) => {
                (p, t) = (after, taken + 1);
                star = Some((p, t));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(is_star)
}

/// What an `Exclude`, `Remove` or `Update` names. Letter case never matters.
pub(crate) struct Selection<'p> {
    base: &'p Path,
    mode: Matching,
    pub names: HashSet<String>,
    pub globs: Vec<Glob>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Matching {
    /// Outside targets: names are compared as paths, and a wildcard matches any name that fits it.
    Paths,
    /// Inside targets: names are compared as text, and a wildcard stands for the files that it finds.
    Names,
}

impl<'p> Selection<'p> {
    pub fn new(base: &'p Path, mode: Matching) -> Self {
        Self { base, mode, names: HashSet::new(), globs: Vec::new() }
    }

    pub fn path_key(base: &Path, escaped: &str) -> String {
        paths::full_path(base, &unescape(escaped)).to_string_lossy().to_lowercase()
    }

    fn key(&self, escaped: &str) -> String {
        match self.mode {
            Matching::Paths => Self::path_key(self.base, escaped),
            Matching::Names => unescape(escaped).to_lowercase(),
        }
    }

    pub fn add_name(&mut self, escaped: &str) {
        self.names.insert(self.key(escaped));
    }

    pub fn add_glob(&mut self, glob: Glob) -> Result<()> {
        match self.mode {
            Matching::Paths => self.globs.push(glob),
            Matching::Names => self.names.extend(glob.files()?.iter().map(|file| file.to_lowercase())),
        }
        Ok(())
    }

    pub fn contains(&self, escaped: &str) -> bool {
        if !self.names.is_empty() && self.names.contains(&self.key(escaped)) {
            return true;
        }
        !self.globs.is_empty() && {
            let full = paths::full_path(self.base, &unescape(escaped));
            self.globs.iter().any(|glob| glob.matches(&full))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn names_match_as_the_equivalent_regex_does(pattern in "[aB*?]{0,6}", name in "[Abé]{0,6}") {
            let regex = format!("(?i)^{}$", pattern.replace('?', ".").replace('*', ".*"));
            let expected = fancy_regex::Regex::new(&regex).unwrap().is_match(&name).unwrap();
            prop_assert_eq!(name_matches(&pattern, &name, false), expected);
        }
    }
}
