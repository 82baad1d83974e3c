//! A matrix makes one work item for each combination of the values of its axes.

use std::path::Path;

use gyre_core::job::MAX_ITEMS_PER_JOB;
use walkdir::WalkDir;

use super::node::{Node, each, entries};
use super::payload;
use super::scope::{Scope, check_new_name};
use crate::PlanError;
use gyre_core::check;

/// With no axes, it has one cell.
pub(super) struct Matrix<'a> {
    axes: Vec<(&'a str, Vec<String>)>,
    cells: usize,
}

impl<'a> Matrix<'a> {
    /// Globs start from `default_folder` unless they name another.
    pub fn read(
        table: Option<Node<'a>>,
        default_folder: &Path,
        scope: Scope,
        allow_empty: bool,
    ) -> Result<Self, PlanError> {
        let mut matrix = Self { axes: Vec::new(), cells: 1 };
        for axis in entries(table)? {
            check_new_name(axis, scope.names().chain(matrix.axes.iter().map(|(name, _)| *name)))?;
            let mut help = "pass --allow-empty if that is intended".to_owned();
            let values = if !axis.value().is_table() {
                each(Some(axis), |value| scope.text(value))?
            } else if let Some(glob) =
                axis.table(&["from", "to", "step", "glob", "exclude", "in"])?.get("glob")
            {
                let folder = match axis.table(&["glob", "exclude", "in"])?.get("in") {
                    Some(folder) => payload::path(folder, scope)?,
                    None => default_folder.to_owned(),
                };
                help = format!("the glob starts from {}; {help}", folder.display());
                files(&folder, glob, axis.get("exclude"), scope)?
            } else {
                range(axis.table(&["from", "to", "step"])?, scope)?
            };
            if values.is_empty() && !allow_empty {
                return Err(axis.error(format!("the matrix has no value for `{}`", axis.key)).help(help));
            }
            matrix.cells = matrix.cells.saturating_mul(values.len());
            check::item_count(matrix.cells).map_err(|error| axis.place(error))?;
            matrix.axes.push((axis.key, values));
        }
        Ok(matrix)
    }

    /// The last axis changes fastest.
    pub fn cells(&self) -> impl Iterator<Item = Vec<(&str, &str)>> {
        (0..self.cells).map(|index| {
            let mut stride = self.cells;
            let pick = self.axes.iter().map(|(name, values)| {
                stride /= values.len();
                (*name, values[index / stride % values.len()].as_str())
            });
            pick.collect()
        })
    }
}

fn range(axis: Node, scope: Scope) -> Result<Vec<String>, PlanError> {
    let (Some(from), Some(to)) = (axis.get("from"), axis.get("to")) else {
        return Err(axis.expected(r#"a list, `{ from = 1, to = 8 }` or `{ glob = "tests/*.py" }`"#));
    };
    let step = match axis.get("step") {
        Some(step) => {
            Some(scope.integer(step)?).filter(|n| *n > 0).ok_or_else(|| step.expected("above zero"))?
        }
        None => 1,
    };
    let numbers = (scope.integer::<i64>(from)?..=scope.integer(to)?).step_by(step);
    // One past the limit is enough for the caller to refuse it.
    Ok(numbers.take(MAX_ITEMS_PER_JOB + 1).map(|number| number.to_string()).collect())
}

/// The files and folders that match, sorted, relative to `folder` and with `/` between their parts.
fn files(folder: &Path, glob: Node, exclude: Option<Node>, scope: Scope) -> Result<Vec<String>, PlanError> {
    let (pattern, wanted) = scope.glob(glob)?;
    let unwanted = each(exclude, |node| Ok(scope.glob(node)?.1.compile_matcher()))?;
    let wanted = wanted.compile_matcher();
    let only_folders = glob.scalar()?.ends_with('/');

    let parts: Vec<&str> = pattern.split('/').collect();
    let fixed =
        parts[..parts.len() - 1].iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).count();
    let start = parts[..fixed].iter().fold(folder.to_owned(), |path, part| path.join(part));
    if !start.is_dir() {
        return Ok(Vec::new());
    }
    let depth = if pattern.contains("**") { usize::MAX } else { parts.len() - fixed };
    let wants_hidden = parts[fixed..].iter().any(|part| part.starts_with('.'));
    let walk = WalkDir::new(start).min_depth(1).max_depth(depth).into_iter();

    let mut found = Vec::new();
    for entry in walk.filter_entry(|it| wants_hidden || !it.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry.map_err(|cause| glob.error(format!("cannot search for `{pattern}`: {cause}")))?;
        let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if wanted.is_match(path)
            && !unwanted.iter().any(|unwanted| unwanted.is_match(path))
            && (!only_folders || entry.path().is_dir())
        {
            let text = path.to_str().ok_or_else(|| glob.error(format!("the name {path:?} is not UTF-8")))?;
            found.push(text.replace(std::path::MAIN_SEPARATOR, "/"));
        }
    }
    found.sort_unstable();
    Ok(found)
}
