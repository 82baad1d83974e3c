//! The fleet's Secret, which holds its agents' tokens, each under its name in the farm.

use std::collections::BTreeMap;

use gyre_api::token::{Grant, Role};
use gyre_api::{FarmApi, Result};
use gyre_core::queue::Queue;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use uuid::Uuid;

use crate::cluster::{Cluster, Metadata};

#[derive(Deserialize)]
pub(crate) struct Tokens {
    metadata: Metadata,
    #[serde(default)]
    data: BTreeMap<String, IgnoredAny>,
}

impl Tokens {
    pub fn fleet(&self) -> &str {
        &self.metadata.name
    }

    /// Tells this fleet's agents from those of a fleet of the same name in another cluster.
    fn mark(&self) -> &str {
        self.metadata.uid.split('-').next().unwrap_or_default()
    }

    /// Pods' names are used again, but an agent's is not: one whose pod was seen to be gone is gone for good.
    pub fn agent_name(&self, pod: &str, pod_uid: &str) -> String {
        format!("{pod}.{pod_uid}.{}", self.mark())
    }

    pub fn owns_agent(&self, name: &str) -> bool {
        name.rsplit_once('.').is_some_and(|(_, mark)| mark == self.mark())
    }

    /// The key of a token for this queue alone, which is made if there is none or it has been revoked.
    /// Controllers that do so at the same moment make one each, and both work.
    pub fn key_for(&self, queue: &Queue, farm: &dyn FarmApi, cluster: &Cluster) -> Result<String> {
        let queues = vec![queue.key()];
        let fits = |grant: &Grant| grant.queues == queues && self.data.contains_key(&grant.name);
        if let Some(grant) = farm.tokens()?.into_iter().map(|token| token.grant).find(fits) {
            return Ok(grant.name);
        }
        let name = format!("kubernetes-{}", Uuid::new_v4().simple());
        let made = farm.create_token(&Grant { name: name.clone(), role: Role::Agent, queues })?;
        if let Err(error) =
            cluster.merge("secrets", self.fleet(), &json!({"stringData": {&name: made.token}}))
        {
            farm.revoke_token(&name)?;
            return Err(error);
        }
        Ok(name)
    }
}
