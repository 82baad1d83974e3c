//! The patterns by which a job names files in its folders.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::fault::Fault;

/// `None` if there are no patterns.
pub(crate) fn compile(patterns: &[String]) -> Result<Option<GlobSet>, Fault> {
    let wrong = |error| Fault::User(format!("a pattern for files is wrong: {error}"));
    let mut globs = None;
    for pattern in patterns {
        let pattern =
            gyre_core::check::relative_path(pattern).map_err(|problem| Fault::User(problem.message))?;
        let glob = GlobBuilder::new(&pattern)
            .literal_separator(true)
            .case_insensitive(true)
            .build()
            .map_err(wrong)?;
        globs.get_or_insert_with(GlobSetBuilder::new).add(glob);
    }
    globs.map(|globs| globs.build()).transpose().map_err(wrong)
}
