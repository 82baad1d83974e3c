//! What a pod's status means.

use gyre_api::fleet::{AgentState, AgentStatus};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Metadata;
use crate::decision::{Place, Stage};
use crate::template::GENERATION;

#[derive(Deserialize)]
pub(crate) struct Pod {
    pub metadata: Metadata,
    #[serde(default)]
    status: Value,
}

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status["phase"].as_str(), Some("Succeeded" | "Failed"))
    }

    /// Its place among the pods of `template`, if it is one of them, and what is wrong with it.
    pub fn assess(
        &self,
        template: &Metadata,
        agent: Option<&AgentStatus>,
        now: Timestamp,
    ) -> Option<(Place, Option<String>)> {
        let number = self.metadata.name.strip_prefix(&template.name)?.strip_prefix('-')?.parse().ok()?;
        let (stage, trouble) = self.stage(agent.map(|agent| agent.state));
        let times = self.states("terminated").filter_map(|state| state["finishedAt"].as_str());
        let since = times.max().filter(|_| self.has_ended()).unwrap_or(&self.metadata.creation_timestamp);
        let age = since.parse().ok().and_then(|since| now.duration_since(since).try_into().ok());
        let outdated = self.metadata.annotations.get(GENERATION) != Some(&template.generation.to_string());
        Some((Place { number, stage, age: age.unwrap_or_default(), outdated }, trouble))
    }

    fn stage(&self, agent: Option<AgentState>) -> (Stage, Option<String>) {
        match (self.status["phase"].as_str(), agent) {
            _ if self.metadata.deletion_timestamp.is_some() => (Stage::Leaving, None),
            (Some("Succeeded"), Some(_)) => (Stage::Finished, None),
            (Some("Succeeded"), None) => {
                let reason = "its agent never joined: see the pod's log, and check its GYRE_SERVER";
                (Stage::Failed, Some(reason.to_owned()))
            }
            (Some("Failed"), _) => {
                let failures = self.states("terminated").filter(|state| state["exitCode"] != 0);
                (Stage::Failed, [&self.status].into_iter().chain(failures).find_map(explanation))
            }
            (_, Some(AgentState::Ready)) => (Stage::Working, None),
            (_, Some(_)) => (Stage::Leaving, None),
            (_, None) => {
                let is_routine = |state: &Value| {
                    state["reason"] == "ContainerCreating" || state["reason"] == "PodInitializing"
                };
                let unscheduled = (self.list("conditions")).filter(|condition| {
                    condition["type"] == "PodScheduled" && condition["status"] == "False"
                });
                let obstacle = self
                    .states("waiting")
                    .filter(|state| !is_routine(state))
                    .chain(unscheduled)
                    .find_map(explanation);
                (if obstacle.is_some() { Stage::Blocked } else { Stage::Starting }, obstacle)
            }
        }
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.status[name].as_array().into_iter().flatten()
    }

    /// The details of the containers that are in this state.
    fn states(&self, state: &'static str) -> impl Iterator<Item = &Value> {
        let containers = self.list("initContainerStatuses").chain(self.list("containerStatuses"));
        containers.filter_map(move |container| container["state"].get(state))
    }
}

fn explanation(state: &Value) -> Option<String> {
    let reason = state["reason"].as_str()?;
    Some(
        state["message"]
            .as_str()
            .map_or(reason.to_owned(), |message| format!("{reason}: {}", message.trim())),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_gives_a_stage_and_a_reason() {
        let container = |phase, state| json!({"phase": phase, "containerStatuses": [{"state": state}]});
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no cpu"});
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let ready = Some(AgentState::Ready);
        for (status, agent, stage, reason) in [
            (json!({}), None, Stage::Starting, None),
            (
                container("Pending", json!({"waiting": {"reason": "ContainerCreating"}})),
                None,
                Stage::Starting,
                None,
            ),
            (json!({"conditions": [unscheduled]}), None, Stage::Blocked, Some("Unschedulable: no cpu")),
            // The agent can be quicker than the kubelet's report.
            (json!({"phase": "Pending"}), ready, Stage::Working, None),
            (json!({"phase": "Running"}), Some(AgentState::Offline), Stage::Leaving, None),
            (json!({"phase": "Succeeded"}), Some(AgentState::Offline), Stage::Finished, None),
            (container("Failed", killed), ready, Stage::Failed, Some("OOMKilled")),
            (json!({"phase": "Failed", "reason": "Evicted"}), ready, Stage::Failed, Some("Evicted")),
        ] {
            let pod = Pod { metadata: Metadata::default(), status };
            assert_eq!(pod.stage(agent), (stage, reason.map(str::to_owned)), "{}", pod.status);
        }
    }
}
