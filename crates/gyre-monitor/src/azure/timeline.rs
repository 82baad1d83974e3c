//! The jobs of one stage, from a build's timeline.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::{Error, PipelineJob, Result};

/// Stage, phase, job, task, and room to spare.
const MAX_DEPTH: usize = 16;

#[derive(Deserialize)]
pub(super) struct Timeline {
    #[serde(default)]
    pub records: Vec<Record>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    id: String,
    parent_id: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    ref_name: Option<String>,
    identifier: Option<String>,
    state: Option<String>,
    result: Option<String>,
}

fn is(field: &Option<String>, value: &str) -> bool {
    field.as_ref().is_some_and(|field| field.eq_ignore_ascii_case(value))
}

impl Record {
    fn names(&self) -> impl Iterator<Item = String> {
        [&self.name, &self.ref_name, &self.identifier].into_iter().flatten().cloned()
    }
}

impl Timeline {
    /// `own` is the id of the monitor's record.
    pub fn jobs(&self, stage: Option<&str>, own: Option<&str>) -> Result<Vec<PipelineJob>> {
        let by_id: HashMap<_, _> = self.records.iter().map(|record| (&record.id, record)).collect();
        let parent = |record: &Record| by_id.get(record.parent_id.as_ref()?).copied();
        let of_kind = |kind| self.records.iter().filter(move |record| is(&record.kind, kind));
        let scope = match stage.filter(|_| of_kind("Stage").next().is_some()) {
            None => None,
            Some(stage) => {
                let found = of_kind("Stage")
                    .find(|record| is(&record.ref_name, stage) || is(&record.identifier, stage));
                Some(
                    &found
                        .ok_or_else(|| Error::Refused(format!("the build has no stage named `{stage}`")))?
                        .id,
                )
            }
        };
        let is_in_scope = |record: &&Record| {
            let mut above = std::iter::successors(parent(record), |record| parent(record)).take(MAX_DEPTH);
            scope.is_none_or(|stage| above.any(|record| record.id == *stage))
        };
        // A phase gets its jobs only when what it depends on is done. Until then it stands for them.
        let expanded: HashSet<_> = of_kind("Job").filter_map(|job| job.parent_id.as_ref()).collect();
        let unexpanded = of_kind("Phase").filter(|phase| !expanded.contains(&phase.id));
        let others = of_kind("Job").filter(|job| own.is_none_or(|own| !job.id.eq_ignore_ascii_case(own)));
        let job = |record: &Record| {
            let phase = parent(record).filter(|parent| is(&parent.kind, "Phase"));
            PipelineJob {
                name: record.names().next().unwrap_or_else(|| record.id.clone()),
                aliases: record.names().chain(phase.into_iter().flat_map(Record::names)).collect(),
                finished: is(&record.state, "completed"),
                failed: ["failed", "canceled", "abandoned"].iter().any(|result| is(&record.result, result)),
                started_at: None,
            }
        };
        Ok(others.chain(unexpanded).filter(is_in_scope).map(job).collect())
    }
}
