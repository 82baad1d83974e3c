//! Finds a job's `test-configuration.json`, and checks it before anything runs.

use std::path::{Path, PathBuf};

use gyre_core::job::{Setup, Source};
use gyre_core::rules::RetryRules;

use crate::{Location, Plan, PlanError, read_text};

const FILE_NAME: &str = "test-configuration.json";

/// The text for `Setup::retry_rules`, from a file that the spec names. It must exist.
pub fn load(path: &Path) -> Result<String, PlanError> {
    let text = read_text(path)?;
    RetryRules::parse(&text).map_err(|error| {
        let location = Location { file: path.to_owned(), line: error.line, column: error.column };
        PlanError::new(error.message).at(location)
    })?;
    Ok(text)
}

/// Gives each job that has no rules yet those that are found without being named.
pub(crate) fn discover(plan: &mut Plan, spec_folder: &Path) -> Result<(), PlanError> {
    let in_repository =
        spec_folder.ancestors().map(|folder| folder.join("eng").join(FILE_NAME)).find(|path| path.is_file());
    for setup in plan.jobs.iter_mut().map(|job| &mut job.setup) {
        if setup.retry_rules.is_none() {
            let path = in_repository.clone().or_else(|| in_shared_payload(setup));
            setup.retry_rules = path.as_deref().map(load).transpose()?;
        }
        let warning = setup.retry_rules.as_deref().and_then(|text| RetryRules::parse(text).ok()?.warning());
        let warning = warning.map(|warning| format!("{FILE_NAME}: {warning}"));
        plan.warnings.extend(warning.filter(|warning| !plan.warnings.contains(warning)));
    }
    Ok(())
}

/// Later payloads are laid over earlier ones, so the last file is the one that items would see.
fn in_shared_payload(setup: &Setup<Source>) -> Option<PathBuf> {
    setup.shared.iter().rev().filter(|shared| shared.destination.is_empty()).find_map(|shared| match &shared
        .payload
    {
        Source::Directory(folder) => Some(folder.join(FILE_NAME)).filter(|path| path.is_file()),
        Source::File(path) => path.ends_with(FILE_NAME).then(|| path.clone()),
        Source::Archive(_) | Source::Url(_) => None,
    })
}
