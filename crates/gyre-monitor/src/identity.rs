//! Which run of which pipeline this is, and the labels that tie jobs to it.

use std::collections::BTreeMap;

use gyre_core::job::{BUILD_ID_PROPERTY, Labels};

use crate::{Error, Result};

// Jobs from every CI system carry the property names that Helix uses for Azure Pipelines.
pub(crate) const STAGE: &str = "System.StageName";
pub(crate) const STAGE_ATTEMPT: &str = "System.StageAttempt";
pub(crate) const PHASE: &str = "System.PhaseName";
pub(crate) const PHASE_ATTEMPT: &str = "System.PhaseAttempt";
pub(crate) const JOB: &str = "System.JobName";
pub(crate) const JOB_DISPLAY_NAME: &str = "System.JobDisplayName";
pub(crate) const JOB_ATTEMPT: &str = "System.JobAttempt";
const DEFINITION: &str = "DefinitionId";
const COMMIT: &str = "SourceVersion";
/// Marks a job whose sender means to publish it.
pub const REPORTER_PROPERTY: &str = "GyreInlineReporter";

#[derive(Clone, Debug, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self(std::env::vars_os().filter_map(text).collect())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// A blank value is none. So is `$(Name)`, which Azure Pipelines leaves in place of a variable that it lacks.
    pub fn get(&self, name: &str) -> Option<&str> {
        let is_macro = |value: &str| value.starts_with("$(") && value.ends_with(')');
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty() && !is_macro(value))
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::Refused(format!("the variable {name} is not set")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Azure,
    GitHub,
    GitLab,
}

impl System {
    pub fn detect(variables: &Variables) -> Option<Self> {
        [Self::Azure, Self::GitHub, Self::GitLab]
            .into_iter()
            .find(|system| variables.get(system.properties()[0].1).is_some())
    }

    /// Job properties and the variables that they come from, the build's id first.
    fn properties(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Azure => &[
                (BUILD_ID_PROPERTY, "BUILD_BUILDID"),
                (DEFINITION, "SYSTEM_DEFINITIONID"),
                (COMMIT, "BUILD_SOURCEVERSION"),
                (STAGE, "SYSTEM_STAGENAME"),
                (STAGE_ATTEMPT, "SYSTEM_STAGEATTEMPT"),
                (PHASE, "SYSTEM_PHASENAME"),
                (PHASE_ATTEMPT, "SYSTEM_PHASEATTEMPT"),
                (JOB, "SYSTEM_JOBNAME"),
                (JOB_DISPLAY_NAME, "SYSTEM_JOBDISPLAYNAME"),
                (JOB_ATTEMPT, "SYSTEM_JOBATTEMPT"),
                ("CollectionUri", "SYSTEM_COLLECTIONURI"),
                ("Project", "SYSTEM_TEAMPROJECT"),
                ("BuildNumber", "BUILD_BUILDNUMBER"),
                ("DefinitionName", "BUILD_DEFINITIONNAME"),
                ("Reason", "BUILD_REASON"),
                ("System.JobId", "SYSTEM_JOBID"),
                ("System.PhaseDisplayName", "SYSTEM_PHASEDISPLAYNAME"),
                ("System.StageDisplayName", "SYSTEM_STAGEDISPLAYNAME"),
                ("System.PullRequest.TargetBranch", "SYSTEM_PULLREQUEST_TARGETBRANCH"),
            ],
            Self::GitHub => &[
                (BUILD_ID_PROPERTY, "GITHUB_RUN_ID"),
                (DEFINITION, "GITHUB_WORKFLOW"),
                (COMMIT, "GITHUB_SHA"),
                (STAGE_ATTEMPT, "GITHUB_RUN_ATTEMPT"),
                (JOB, "GITHUB_JOB"),
            ],
            Self::GitLab => &[
                (BUILD_ID_PROPERTY, "CI_PIPELINE_ID"),
                (DEFINITION, "CI_PIPELINE_SOURCE"),
                (COMMIT, "CI_COMMIT_SHA"),
                (JOB, "CI_JOB_NAME"),
                // A job that is retried gets a higher id.
                (JOB_ATTEMPT, "CI_JOB_ID"),
            ],
        }
    }

    /// The variables that hold the pipeline's own token.
    pub const TOKENS: [&str; 3] = ["SYSTEM_ACCESSTOKEN", "GITHUB_TOKEN", "CI_JOB_TOKEN"];
}

/// One run of a pipeline, with all its attempts.
#[derive(Clone, Debug)]
pub struct Build {
    pub system: System,
    pub id: String,
    /// The branch or pull request, as a job's source. Any after the first are other spellings.
    pub sources: Vec<String>,
    properties: BTreeMap<String, String>,
}

impl Build {
    /// `owner` is the repository's, for an Azure pipeline whose repository name may lack it.
    pub fn new(system: System, variables: &Variables, owner: Option<&str>) -> Result<Self> {
        let text = |name| variables.get(name).unwrap_or_default();
        let kind = |is_request: bool| if is_request { "pr" } else { "ci" };
        let sources = match system {
            System::Azure => azure_sources(variables, owner),
            System::GitHub => {
                let kind = kind(text("GITHUB_REF").starts_with("refs/pull/"));
                vec![format!("{kind}/github/{}/{}", text("GITHUB_REPOSITORY"), text("GITHUB_REF"))]
            }
            System::GitLab => {
                let request = variables.get("CI_MERGE_REQUEST_IID");
                let branch = request.unwrap_or(text("CI_COMMIT_REF_NAME"));
                vec![format!("{}/gitlab/{}/{branch}", kind(request.is_some()), text("CI_PROJECT_PATH"))]
            }
        };
        let property = |&(key, name): &(&str, &str)| Some((key.to_owned(), variables.get(name)?.to_owned()));
        let properties = system.properties().iter().filter_map(property).collect();
        Ok(Self { system, id: variables.require(system.properties()[0].1)?.to_owned(), sources, properties })
    }

    /// The spec's own source becomes one more property, so that it cannot hide the job from a monitor.
    pub fn tag(&self, labels: &mut Labels) {
        let own = std::mem::replace(&mut labels.source, self.sources[0].clone());
        labels.properties.extend((!own.is_empty()).then(|| ("HelixSource".to_owned(), own)));
        labels.properties.extend(self.properties.clone());
        if labels.build.is_empty() {
            labels.build.clone_from(&self.id);
        }
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    pub(crate) fn shares_source(&self, labels: &Labels) -> bool {
        self.sources.iter().any(|source| source.eq_ignore_ascii_case(&labels.source))
    }

    pub(crate) fn shares_stage(&self, labels: &Labels) -> bool {
        let stages = self.property(STAGE).zip(labels.properties.get(STAGE));
        stages.is_none_or(|(own, other)| own.eq_ignore_ascii_case(other))
    }

    /// Whether the job was sent before the pipeline was last told to run again.
    pub(crate) fn is_later_attempt_than(&self, labels: &Labels) -> bool {
        let attempts = number(&self.properties, STAGE_ATTEMPT).zip(number(&labels.properties, STAGE_ATTEMPT));
        attempts.is_some_and(|(own, other)| own > other)
    }

    /// Whether the job is from an earlier run of this pipeline, for another commit of this branch.
    pub fn replaces(&self, labels: &Labels) -> bool {
        let other = |key| labels.properties.get(key).map(String::as_str);
        let ids =
            number(&self.properties, BUILD_ID_PROPERTY).zip(number(&labels.properties, BUILD_ID_PROPERTY));
        self.shares_source(labels)
            && ids.is_some_and(|(own, other)| own > other)
            && self.property(DEFINITION) == other(DEFINITION)
            && self.property(COMMIT).is_none_or(|commit| Some(commit) != other(COMMIT))
    }
}

pub(crate) fn number(properties: &BTreeMap<String, String>, key: &str) -> Option<u64> {
    properties.get(key)?.parse().ok()
}

/// Helix's source. Its senders write the repository's name whole, and its monitor is given it in two parts.
fn azure_sources(variables: &Variables, owner: Option<&str>) -> Vec<String> {
    let text = |name| variables.get(name).unwrap_or_default();
    let (project, name) = (text("SYSTEM_TEAMPROJECT"), text("BUILD_REPOSITORY_NAME"));
    let kind = match text("BUILD_REASON") {
        reason if reason.eq_ignore_ascii_case("PullRequest") => "pr",
        _ if project.eq_ignore_ascii_case("internal") => "official",
        _ => "ci",
    };
    let joined = owner.into_iter().flat_map(|owner| [format!("{owner}/{name}"), format!("{owner}-{name}")]);
    let source = |repository| format!("{kind}/{project}/{repository}/{}", text("BUILD_SOURCEBRANCH"));
    [name.to_owned()].into_iter().chain(joined).map(source).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(changes: &[(&str, &str)], owner: Option<&str>) -> Build {
        let usual = [
            ("BUILD_BUILDID", "42"),
            ("BUILD_REASON", "PullRequest"),
            ("SYSTEM_TEAMPROJECT", "public"),
            ("BUILD_REPOSITORY_NAME", "acme/app"),
            ("BUILD_SOURCEBRANCH", "refs/pull/7/merge"),
            ("BUILD_SOURCEVERSION", "aaa"),
            ("SYSTEM_DEFINITIONID", "3"),
            ("SYSTEM_STAGENAME", "Test"),
        ];
        let mut variables = Variables::default();
        usual.iter().chain(changes).for_each(|(name, value)| variables.set(name, *value));
        Build::new(System::detect(&variables).unwrap(), &variables, owner).unwrap()
    }

    fn labels(changes: &[(&str, &str)]) -> Labels {
        let mut labels = Labels { source: "mine".into(), ..Labels::default() };
        build(changes, None).tag(&mut labels);
        labels
    }

    #[test]
    fn the_source_is_helixs_however_the_repository_is_given() {
        let sent = labels(&[]);
        assert_eq!(sent.source, "pr/public/acme/app/refs/pull/7/merge");
        assert_eq!(
            ["HelixSource", "BuildId", STAGE].map(|key| &sent.properties[key]),
            ["mine", "42", "Test"]
        );
        assert!(build(&[], Some("acme")).shares_source(&sent));
        assert!(build(&[("BUILD_REPOSITORY_NAME", "app")], Some("ACME")).shares_source(&sent));
        assert!(!build(&[("BUILD_REPOSITORY_NAME", "app")], Some("other")).shares_source(&sent));

        let internal = [("SYSTEM_TEAMPROJECT", "internal"), ("BUILD_REASON", "$(Build.Reason)")];
        assert_eq!(labels(&internal).source, "official/internal/acme/app/refs/pull/7/merge");
    }

    #[test]
    fn only_a_newer_push_to_the_same_pipeline_and_branch_replaces_a_build() {
        let newer = build(&[("BUILD_BUILDID", "100"), ("BUILD_SOURCEVERSION", "bbb")], None);
        assert!(newer.replaces(&labels(&[])));
        for change in [
            ("BUILD_BUILDID", "100"),
            ("BUILD_BUILDID", "101"),
            ("BUILD_SOURCEVERSION", "bbb"),
            ("SYSTEM_DEFINITIONID", "4"),
            ("BUILD_SOURCEBRANCH", "refs/pull/8/merge"),
        ] {
            assert!(!newer.replaces(&labels(&[change])), "{change:?}");
        }
    }
}
