//! One round: look at the farm and the cluster, decide, and act.

use std::collections::{BTreeMap, HashMap, HashSet};

use gyre_api::fleet::{AgentAction, AgentState, AgentStatus, QueueSettings, QueueStatus};
use gyre_api::{ErrorKind, FarmApi, Result};
use jiff::Timestamp;
use serde_json::json;

use crate::cluster::{Cluster, Metadata, check_name, happened};
use crate::decision::{Demand, decide};
use crate::pod::Pod;
use crate::template::{FLEET, Template};
use crate::tokens::Tokens;

pub struct Controller {
    farm: Box<dyn FarmApi>,
    cluster: Cluster,
    fleet: String,
    /// What was last said to be wrong with each template, so that it is said once.
    troubles: HashMap<String, String>,
}

struct View {
    tokens: Tokens,
    agents: HashMap<String, AgentStatus>,
    queues: Vec<QueueStatus>,
    pods: Vec<Pod>,
}

impl View {
    fn agent_of(&self, pod: &Pod) -> String {
        self.tokens.agent_name(&pod.metadata.name, &pod.metadata.uid)
    }
}

impl Controller {
    /// `fleet` is the `gyre/fleet` label of the templates, and the name of the Secret for the agents' tokens.
    pub fn new(farm: Box<dyn FarmApi>, cluster: Cluster, fleet: String) -> Result<Self> {
        check_name("fleet", &fleet)?;
        Ok(Self { farm, cluster, fleet, troubles: HashMap::new() })
    }

    pub fn round(&mut self) -> Result<()> {
        // Agents come before pods, so that the pod of every agent seen is in the list unless it is gone.
        let view = View {
            tokens: self.cluster.get("secrets", &self.fleet)?,
            agents: self.farm.agents()?.into_iter().map(|agent| (agent.name.clone(), agent)).collect(),
            queues: self.farm.queues()?,
            pods: self.cluster.list("pods", FLEET, &self.fleet)?,
        };
        let mut troubles = HashMap::new();
        for template in self.cluster.list::<Template>("podtemplates", FLEET, &self.fleet)? {
            if let Some(trouble) = self.scale(&template, &view).unwrap_or_else(|error| Some(error.message)) {
                if self.troubles.get(&template.metadata.uid) != Some(&trouble) {
                    self.complain(&template.metadata, &trouble);
                }
                troubles.insert(template.metadata.uid, trouble);
            }
        }
        self.troubles = troubles;
        self.remove_agents_without_pods(&view)
    }

    /// Returns what is wrong with the first of the template's pods that is in trouble.
    fn scale(&self, template: &Template, view: &View) -> Result<Option<String>> {
        let backing = template.backing()?;
        let (queue, key) = (backing.queue.name(), backing.queue.key());
        let Some(status) = view.queues.iter().find(|status| status.settings.name.to_lowercase() == key)
        else {
            return self
                .farm
                .put_queue(&QueueSettings { name: queue.to_owned(), open: false })
                .map(|()| None);
        };
        let ready = (view.agents.values())
            .filter(|agent| agent.state == AgentState::Ready && agent.queue.to_lowercase() == key);
        let demand = Demand {
            waiting: status.waiting,
            free_slots: ready.map(|agent| u64::from(agent.slots.saturating_sub(agent.running))).sum(),
            slots_per_pod: backing.slots,
            max_pods: backing.max_pods,
        };
        let (mut places, mut pods, mut trouble, now) = (Vec::new(), BTreeMap::new(), None, Timestamp::now());
        for pod in &view.pods {
            let agent = view.agents.get(&view.agent_of(pod));
            if let Some((place, reason)) = pod.assess(&template.metadata, agent, now) {
                trouble = trouble.or(reason.map(|reason| format!("pod {}: {reason}", pod.metadata.name)));
                pods.insert(place.number, pod);
                places.push(place);
            }
        }

        let decision = decide(demand, &places);
        for pod in decision.delete.iter().map(|number| &pods[number].metadata) {
            if self.cluster.delete("pods", pod)? {
                tracing::info!(queue, pod = pod.name, "deleted a pod");
            }
        }
        for number in &decision.retire {
            self.manage(&view.agent_of(pods[number]), AgentAction::Drain)?;
        }
        if !decision.create.is_empty() {
            let token_key = view.tokens.key_for(&backing.queue, &*self.farm, &self.cluster)?;
            for number in decision.create {
                let pod = template.pod(number, &backing, &view.tokens, &token_key);
                if self.cluster.create("pods", &pod)? {
                    let pod = pod["metadata"]["name"].as_str();
                    tracing::info!(queue, pod, waiting = demand.waiting, "created a pod");
                }
            }
        }
        Ok(trouble)
    }

    /// This ends their leases, so that their items need not wait for those to run out.
    fn remove_agents_without_pods(&self, view: &View) -> Result<()> {
        let alive: HashSet<String> =
            view.pods.iter().filter(|pod| !pod.has_ended()).map(|pod| view.agent_of(pod)).collect();
        (view.agents.keys().filter(|name| view.tokens.owns_agent(name) && !alive.contains(*name)))
            .try_for_each(|name| self.manage(name, AgentAction::Remove))
    }

    fn manage(&self, agent: &str, action: AgentAction) -> Result<()> {
        if happened(self.farm.manage_agent(agent, action), &[ErrorKind::NotFound])? {
            tracing::info!(agent, ?action, "managed an agent");
        }
        Ok(())
    }

    fn complain(&self, template: &Metadata, trouble: &str) {
        tracing::warn!(template = template.name, "{trouble}");
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "metadata": {"generateName": format!("{}-", template.name)},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "PodTemplate",
                "namespace": self.cluster.namespace(),
                "name": template.name,
                "uid": template.uid,
            },
            "type": "Warning",
            "reason": "AgentsFailing",
            "message": trouble,
            "source": {"component": "gyre"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        if let Err(error) = self.cluster.create("events", &event) {
            tracing::warn!(%error, "cannot record that as an event");
        }
    }
}
