//! Finds and reads the result files that an execution wrote.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use globset::GlobSet;
use gyre_blobs::Store;
use gyre_core::job::ItemOptions;
use gyre_results::{DefectKind, HELIX_REPORT_NAME, Report, TestCase, read_helix_report};

use crate::calls::open_plain_file;
use crate::fault::Fault;
use crate::patterns;
use crate::slot::Folders;

/// More than this many are summed up in one line.
const MAX_PROBLEMS: usize = 10;
const MAX_PROBLEM_BYTES: usize = 2000;

#[derive(Debug)]
pub(crate) struct ResultFile {
    pub path: PathBuf,
    /// Relative to the work or upload folder.
    pub name: PathBuf,
    pub uploaded: bool,
}

pub(crate) struct Finder {
    globs: Option<GlobSet>,
    /// Links could lead to the agent's own files if the item runs as somebody else.
    follows_links: bool,
}

impl Finder {
    pub fn new(options: &ItemOptions, follows_links: bool) -> Result<Self, Fault> {
        Ok(Self { globs: patterns::compile(&options.result_globs)?, follows_links })
    }

    fn is_named(&self, name: &Path) -> bool {
        self.globs.as_ref().is_some_and(|globs| globs.is_match(name))
    }

    fn wants(&self, name: &Path) -> bool {
        gyre_results::is_result_name(&name.file_name().unwrap_or_default().to_string_lossy())
            || self.is_named(name)
    }

    /// Well-formed XML of another kind, under a name that only resembles a result file's.
    fn is_other_data(&self, name: &Path, report: &Report) -> bool {
        report.defect.as_ref().is_some_and(|defect| defect.kind == DefectKind::NotResults)
            && gyre_results::is_doubtful_name(&name.to_string_lossy())
            && !self.is_named(name)
    }

    /// `with_payload` counts the files that came with the payload too.
    pub fn find(
        &self,
        folders: &Folders,
        store: &Store,
        with_payload: bool,
    ) -> Result<Vec<ResultFile>, Fault> {
        let mut names = folders.work.changes();
        if let (Some(tree), true) = (folders.laid_out.0, with_payload) {
            names.extend(store.tree(tree)?.files().map(|(path, ..)| PathBuf::from(path)));
            names.sort();
            names.dedup();
        }
        let helix_report = names.iter().find(|name| *name == Path::new(HELIX_REPORT_NAME)).cloned();
        let in_work = names.into_iter().filter(|name| self.wants(name));
        let mut files: Vec<_> = in_work
            .map(|name| ResultFile { path: folders.work.path().join(&name), name, uploaded: false })
            .collect();
        if !folders.upload.is_empty() {
            let root = folders.upload.path();
            for path in list(root)? {
                let name = path.strip_prefix(root).unwrap_or(&path).to_owned();
                files.extend(self.wants(&name).then_some(ResultFile { path, name, uploaded: true }));
            }
        }
        // Where there are result files, the report was made from them.
        if let (Some(name), []) = (helix_report, &files[..]) {
            files.push(ResultFile { path: folders.work.path().join(&name), name, uploaded: false });
        }
        files.retain(|file| fs::symlink_metadata(&file.path).is_ok() && !file.path.is_dir());
        Ok(files)
    }

    /// The tests and problems in `files`. A link to one of them, or an uploaded copy of one, adds nothing.
    /// Files that turn out not to be results are taken off the list.
    pub fn read(&self, files: &mut Vec<ResultFile>) -> (Vec<TestCase>, Vec<String>) {
        let (mut cases, mut problems) = (Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        let mut originals: Vec<&Path> = Vec::new();
        let mut other_data = Vec::new();
        for file in &*files {
            let path = if self.follows_links { fs::canonicalize(&file.path).ok() } else { None }
                .unwrap_or(file.path.clone());
            if !seen.insert(path.clone()) {
                continue;
            }
            if !file.uploaded {
                originals.push(&file.path);
            } else if let Some(index) =
                originals.iter().position(|original| are_equal(original, &path).unwrap_or(false))
            {
                originals.swap_remove(index);
                continue;
            }
            let name = file.name.display();
            match open_plain_file(&path).map(if file.is_helix_report() {
                read_helix_report
            } else {
                gyre_results::read
            }) {
                Ok(report) if self.is_other_data(&file.name, &report) => other_data.push(file.path.clone()),
                Ok(mut report) => {
                    cases.append(&mut report.cases);
                    problems.extend(report.defect.map(|defect| format!("{name}: {defect}")));
                    problems.extend(report.errors.iter().map(|error| format!("{name}: {error}")));
                }
                Err(error) => problems.push(format!("{name}: cannot be read: {error}")),
            }
        }
        files.retain(|file| !other_data.contains(&file.path));
        if problems.len() > MAX_PROBLEMS {
            let more = problems.len() - MAX_PROBLEMS;
            problems.splice(MAX_PROBLEMS.., [format!("{more} more problems in result files")]);
        }
        problems
            .iter_mut()
            .for_each(|problem| problem.truncate(problem.floor_char_boundary(MAX_PROBLEM_BYTES)));
        (cases, problems)
    }
}

/// Everything in `root`, which no mode may hide.
fn list(root: &Path) -> Result<Vec<PathBuf>, Fault> {
    let (mut found, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        if !reopen(&folder) {
            continue;
        }
        let unreadable =
            |error| Fault::User(format!("cannot look for result files in {}: {error}", folder.display()));
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            if entry.file_type().map_err(unreadable)?.is_dir() { &mut folders } else { &mut found }
                .push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

/// Gives a folder's owner back the rights that an item took away. Returns whether it is a folder.
fn reopen(path: &Path) -> bool {
    let found = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_dir);
    #[cfg(unix)]
    if let Some(mode) =
        found.as_ref().map(std::os::unix::fs::MetadataExt::mode).filter(|mode| mode & 0o700 != 0o700)
    {
        // SAFETY: the call has no arguments and cannot fail.
        if unsafe { libc::geteuid() } != 0 {
            let _ = fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode | 0o700));
        }
    }
    found.is_some()
}

fn are_equal(a: &Path, b: &Path) -> io::Result<bool> {
    let (mut a, mut b) = (open_plain_file(a)?, open_plain_file(b)?);
    let mut left = a.metadata()?.len();
    if left != b.metadata()?.len() {
        return Ok(false);
    }
    let mut blocks = [[0; 16 << 10]; 2];
    while left > 0 {
        let size = left.min(16 << 10) as usize;
        a.read_exact(&mut blocks[0][..size])?;
        b.read_exact(&mut blocks[1][..size])?;
        if blocks[0][..size] != blocks[1][..size] {
            return Ok(false);
        }
        left -= size as u64;
    }
    Ok(true)
}

impl ResultFile {
    fn is_helix_report(&self) -> bool {
        self.name == Path::new(HELIX_REPORT_NAME)
    }

    /// Copies it into `folder`, to be among the item's files. It is only evidence, so failing is no fault.
    pub fn keep_in(&self, folder: &Path) {
        if self.is_helix_report() {
            return;
        }
        let target = folder.join(if self.uploaded { "upload" } else { "work" }).join(&self.name);
        let copied = open_plain_file(&self.path).and_then(|mut file| {
            fs::create_dir_all(target.parent().unwrap_or(folder))?;
            io::copy(&mut file, &mut File::create(&target)?)
        });
        if let Err(error) = copied {
            tracing::debug!(%error, "cannot keep a result file");
        }
    }

    /// Makes sure that the next execution does not find it.
    pub fn remove(&self) -> Result<(), Fault> {
        self.path.parent().map(reopen);
        fs::remove_file(&self.path).map_err(|error| {
            Fault::User(format!("cannot move {} aside for a rerun: {error}", self.name.display()))
        })
    }
}
