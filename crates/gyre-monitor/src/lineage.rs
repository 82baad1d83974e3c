//! Which of a build's jobs repeat which, and which no longer count.

use std::collections::HashMap;

use gyre_api::job::JobStatus;
use uuid::Uuid;

use crate::PipelineJob;
use crate::identity::{JOB, JOB_ATTEMPT, JOB_DISPLAY_NAME, PHASE, STAGE, STAGE_ATTEMPT, number};

/// How far the farm's clock may be behind the CI system's.
const CLOCK_SLACK_MILLIS: i64 = 30_000;

/// A job that a pipeline job sent, and then its resubmissions, oldest first.
#[derive(Debug)]
pub(crate) struct Lineage<'a> {
    pub jobs: Vec<&'a JobStatus>,
    /// Its sender has run again, and has sent the same project to the same queue.
    pub is_replaced: bool,
}

impl Lineage<'_> {
    pub fn latest(&self) -> &JobStatus {
        self.jobs[self.jobs.len() - 1]
    }

    /// Whether its sender may be running again, and so may yet replace it.
    pub fn sender_is_busy(&self, pipeline: &[PipelineJob]) -> bool {
        let properties = &self.jobs[0].labels.properties;
        let named = |key| {
            let name = properties.get(key)?;
            let senders = || pipeline.iter().filter(|job| job.is_named(name));
            senders().next().map(|_| senders().any(|job| !job.finished))
        };
        let by_name = [JOB_DISPLAY_NAME, PHASE, JOB].into_iter().find_map(named);
        by_name.unwrap_or_else(|| pipeline.iter().any(|job| !job.finished))
    }
}

/// `jobs` come oldest first. Without the `pipeline`'s jobs, no lineage is taken for replaced.
pub(crate) fn lineages<'a>(jobs: &'a [JobStatus], pipeline: Option<&[PipelineJob]>) -> Vec<Lineage<'a>> {
    let mut lineages: Vec<Lineage> = Vec::new();
    let mut place_of = HashMap::new();
    for job in jobs {
        let known = predecessor(job).and_then(|earlier| place_of.get(&earlier).copied());
        let place = known.unwrap_or_else(|| {
            lineages.push(Lineage { jobs: Vec::new(), is_replaced: false });
            lineages.len() - 1
        });
        place_of.insert(job.id, place);
        lineages[place].jobs.push(job);
    }
    let Some(pipeline) = pipeline else { return lineages };

    let mut latest_attempts = HashMap::new();
    for (sender, attempt) in lineages.iter().filter_map(|lineage| sent_by(lineage.jobs[0])) {
        let latest = latest_attempts.entry(sender).or_insert(attempt);
        *latest = attempt.max(*latest);
    }
    let oldest_start = pipeline.iter().filter_map(|job| job.started_at).min();
    for lineage in &mut lineages {
        let first = lineage.jobs[0];
        let Some((sender, attempt)) = sent_by(first) else { continue };
        // Without either, as on GitHub, it may share its name with a sender that has not run again.
        let is_distinct = [PHASE, JOB_ATTEMPT].iter().any(|&key| first.labels.properties.contains_key(key));
        let has_run_again =
            oldest_start.map_or(is_distinct, |start| start > first.created_at + CLOCK_SLACK_MILLIS);
        lineage.is_replaced = attempt < latest_attempts[&sender] && has_run_again;
    }
    lineages
}

/// Microsoft's monitor links a resubmission by a property.
fn predecessor(job: &JobStatus) -> Option<Uuid> {
    job.retry_of.or_else(|| job.labels.properties.get("PreviousHelixJobName")?.parse().ok())
}

type Sender = [String; 5];
type Attempt = [Option<u64>; 2];

fn sent_by(job: &JobStatus) -> Option<(Sender, Attempt)> {
    let properties = &job.labels.properties;
    let name = |key| properties.get(key).map(|name| name.to_lowercase());
    let [stage, phase] = [STAGE, PHASE].map(|key| name(key).unwrap_or_default());
    let attempt = [STAGE_ATTEMPT, JOB_ATTEMPT].map(|key| number(properties, key));
    let is_fresh = predecessor(job).is_none();
    is_fresh.then_some((
        [stage, phase, name(JOB)?, job.queue.as_str().to_lowercase(), job.labels.project.clone()],
        attempt,
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn job(id: usize, sender: &str, attempt: u64, retry_of: Option<usize>) -> JobStatus {
        let properties = [(JOB.to_owned(), sender.to_owned()), (JOB_ATTEMPT.to_owned(), attempt.to_string())];
        JobStatus {
            id: Uuid::from_u128(id as u128),
            queue: "linux".parse().unwrap(),
            labels: gyre_core::job::Labels { properties: properties.into(), ..Default::default() },
            verdict: None,
            counts: Default::default(),
            tests: Default::default(),
            created_at: 1_000_000,
            finished_at: None,
            retry_of: retry_of.map(|id| Uuid::from_u128(id as u128)),
            version: 0,
        }
    }

    #[test]
    fn where_senders_share_a_name_only_a_rerun_of_all_replaces_anything() {
        let jobs = [job(0, "test", 1, None), job(1, "test", 2, None)];
        let replaced = |starts: [i64; 2]| {
            let pipeline = starts.map(|at| PipelineJob { started_at: Some(at), ..PipelineJob::default() });
            lineages(&jobs, Some(&pipeline))[0].is_replaced
        };
        assert!(replaced([2_000_000, 2_000_000]));
        assert!(!replaced([900_000, 2_000_000]));
    }

    #[test]
    fn a_rerun_replaces_nothing_that_it_may_not_have_repeated() {
        let replaced = |change: fn(&mut [JobStatus; 2])| {
            let mut jobs = [job(0, "test", 1, None), job(1, "test", 2, None)];
            change(&mut jobs);
            lineages(&jobs, Some(&[]))[0].is_replaced
        };
        assert!(replaced(|_| {}));
        assert!(!replaced(|jobs| jobs[0].labels.project = "another".into()));
        assert!(!replaced(|jobs| {
            for properties in jobs.iter_mut().map(|job| &mut job.labels.properties) {
                let attempt = properties.remove(JOB_ATTEMPT).unwrap();
                properties.insert(STAGE_ATTEMPT.into(), attempt);
            }
        }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_lineage_is_replaced_only_by_a_later_attempt_of_its_sender(
            sent in prop::collection::vec(("[ab]", 1..4u64, prop::option::of(any::<prop::sample::Index>())), 1..12)
        ) {
            let earlier = |id, pick: &Option<prop::sample::Index>| pick.filter(|_| id > 0).map(|pick| pick.index(id));
            let jobs: Vec<_> = (sent.iter().enumerate())
                .map(|(id, (sender, attempt, pick))| job(id, sender, *attempt, earlier(id, pick)))
                .collect();
            let found = lineages(&jobs, Some(&[]));
            prop_assert_eq!(found.iter().map(|lineage| lineage.jobs.len()).sum::<usize>(), jobs.len());
            for lineage in found {
                let is_member = |id| lineage.jobs.iter().any(|job| job.id == id);
                prop_assert!(lineage.jobs[1..].iter().all(|job| job.retry_of.is_some_and(is_member)));
                let (sender, attempt, _) = &sent[lineage.jobs[0].id.as_u128() as usize];
                let has_successor = jobs.iter().zip(&sent).any(|(job, (other, later, _))| {
                    job.retry_of.is_none() && other == sender && later > attempt
                });
                prop_assert_eq!(lineage.is_replaced, has_successor);
            }
        }
    }
}
