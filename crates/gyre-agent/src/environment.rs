//! The variables that an item sees.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::attempt::Task;
use crate::calls::{CALLS_FILE, CALLS_VARIABLE};
use crate::site::Site;
use crate::slot::Folders;
use crate::tools::Tools;

pub(crate) const RERUN_VARIABLE: &str = "GYRE_RERUN_TESTS";

/// The tokens of Gyre, Helix and the CI systems, in upper case.
const SECRETS: &[&str] = &[
    "GYRE_TOKEN",
    "GYRE_TOKEN_FILE",
    "GYRE_ADMIN_TOKEN",
    "GYRE_DATABASE",
    "GYRE_STORAGE",
    "HELIXACCESSTOKEN",
    "HELIX_ACCESSTOKEN",
    "HELIX_ACCESS_TOKEN",
    "HELIXAPIACCESSTOKEN",
    "SYSTEM_ACCESSTOKEN",
    "AZURE_DEVOPS_EXT_PAT",
    "VSS_NUGET_ACCESSTOKEN",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "GYRE_GITLAB_TOKEN",
    "CI_JOB_TOKEN",
    "CI_BUILD_TOKEN",
    "CI_JOB_JWT",
    "CI_JOB_JWT_V1",
    "CI_JOB_JWT_V2",
    "CI_REGISTRY_PASSWORD",
    "CI_DEPENDENCY_PROXY_PASSWORD",
    "CI_DEPLOY_PASSWORD",
    "BUILDKITE_AGENT_TOKEN",
    "BUILDKITE_AGENT_ACCESS_TOKEN",
    "CIRCLE_OIDC_TOKEN",
    "CIRCLE_OIDC_TOKEN_V2",
];
/// A shorter value could be part of an unrelated one by chance.
const SHORTEST_SECRET: usize = 12;

pub fn is_secret_variable(name: &OsStr) -> bool {
    SECRETS.iter().any(|secret| name.eq_ignore_ascii_case(secret))
}

/// The agent's variables, less the tokens and any variable that repeats one, as `CI_REPOSITORY_URL` does.
pub(crate) fn inherited(
    variables: impl Iterator<Item = (OsString, OsString)>,
    more_secrets: &[String],
) -> Vec<(OsString, OsString)> {
    let (hidden, mut kept): (Vec<_>, Vec<_>) = variables.partition(|(name, _)| is_secret_variable(name));
    let hidden = hidden.iter().filter_map(|(_, value)| value.to_str());
    let secrets: Vec<&str> = hidden
        .chain(more_secrets.iter().map(String::as_str))
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .collect();
    // An agent may itself run inside an item, whose rerun list is not meant for the agent's items.
    kept.retain(|(name, value)| {
        name != RERUN_VARIABLE && !secrets.iter().any(|secret| value.to_string_lossy().contains(secret))
    });
    kept
}

/// Where an item finds its folders and tools.
pub(crate) struct Places<'a> {
    pub work: &'a Path,
    pub upload: &'a Path,
    pub dumps: &'a Path,
    pub mail: &'a Path,
    pub log: &'a Path,
    pub tools: &'a Tools,
}

/// The variables that are the same for every item that a slot runs outside containers.
pub(crate) fn of_slot(site: &Site, folders: &Folders) -> Vec<(OsString, OsString)> {
    let places = Places {
        work: folders.work.path(),
        upload: folders.upload.path(),
        dumps: folders.dumps.path(),
        mail: folders.mail.path(),
        log: &folders.log,
        tools: &site.tools,
    };
    of_places(&places, &site.inherited)
}

/// The variables that lead to `places`, laid over `base`.
pub(crate) fn of_places(places: &Places<'_>, base: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
    let &Places { work, upload, dumps, mail, log, tools } = places;
    let extended = |name: &str, default: Option<&str>, more: &[&Path]| {
        let found = base
            .iter()
            .find(|(other, _)| other == name || (cfg!(windows) && other.eq_ignore_ascii_case(name)));
        let old = found
            .map(|(_, value)| value.as_os_str())
            .or(default.map(OsStr::new))
            .filter(|old| !old.is_empty());
        let parts: Vec<&OsStr> = old.into_iter().chain(more.iter().map(|path| path.as_os_str())).collect();
        parts.join(OsStr::new(if cfg!(windows) { ";" } else { ":" }))
    };
    let own: [(&str, OsString); 12] = [
        ("HELIX_WORKITEM_ROOT", work.into()),
        ("HELIX_WORKITEM_PAYLOAD", work.into()),
        ("HELIX_WORKITEM_UPLOAD_ROOT", upload.into()),
        ("HELIX_DUMP_FOLDER", dumps.into()),
        ("HELIX_CURRENT_LOG", log.into()),
        ("HELIX_PYTHONPATH", tools.python().into()),
        ("HELIX_SCRIPT_ROOT", (&tools.dir).into()),
        ("GYRE_PROGRAM", (&tools.gyre).into()),
        (CALLS_VARIABLE, mail.join(CALLS_FILE).into()),
        ("PWD", work.into()),
        // The work folder comes last, so that a payload's script runs by its bare name, as it does on Windows.
        ("PATH", extended("PATH", Some("/usr/local/bin:/usr/bin:/bin"), &[tools.programs(), work])),
        ("PYTHONPATH", extended("PYTHONPATH", None, &[&tools.dir])),
    ];
    let kept = base.iter().filter(|(name, _)| {
        !own.iter().any(|(own, _)| name == own || (cfg!(windows) && name.eq_ignore_ascii_case(own)))
    });
    let kept: Vec<_> = kept.cloned().collect();
    kept.into_iter().chain(own.map(|(name, value)| (name.into(), value))).collect()
}

/// The variables of one execution. Of two with one name, the later wins.
pub(crate) fn of_execution<'a>(
    task: &'a Task,
    shared: &Path,
    execution: u32,
    rerun_list: Option<&Path>,
) -> Vec<(&'a str, OsString)> {
    let (job, item) = (&task.job.brief, &task.assignment.item);
    // The same for every attempt, and known without being stored.
    let item_id = uuid::Uuid::from_u128(job.id.as_u128() ^ (u128::from(task.assignment.index) + 1));
    let attempt = task.assignment.earlier.as_ref().map_or(0, |earlier| earlier.tally.attempts) + 1;
    let chosen =
        job.setup.env.iter().chain(&item.options().env).map(|(name, value)| (name.as_str(), value.into()));
    let own = [
        ("HELIX_CORRELATION_ID", job.id.to_string().into()),
        ("HELIX_CORRELATION_PAYLOAD", shared.into()),
        ("HELIX_WORKITEM_ID", item_id.to_string().into()),
        ("HELIX_WORKITEM_FRIENDLYNAME", (&item.name).into()),
        ("HELIX_WORKITEM_DELIVERY_COUNT", attempt.to_string().into()),
        ("GYRE_EXECUTION", execution.to_string().into()),
    ];
    chosen.chain(own).chain(rerun_list.map(|path| (RERUN_VARIABLE, path.into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_dropped_under_any_name() {
        let variables = [
            ("HOME", "/home/ci"),
            ("HelixAccessToken", "short"),
            ("SHORTER", "short"),
            ("CI_JOB_TOKEN", "job-token-0123456789"),
            ("CI_REPOSITORY_URL", "https://ci:job-token-0123456789@example.com/a.git"),
            ("COPY", "agent-token-0123456789"),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let kept = inherited(variables, &["agent-token-0123456789".to_owned()]);
        assert_eq!(kept.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["HOME", "SHORTER"]);
    }
}
