//! A `PodTemplate` that backs a queue, and the pods that are made from it.

use std::ops::RangeInclusive;

use gyre_api::{ErrorKind, Result};
use gyre_core::queue::Queue;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::Metadata;
use crate::tokens::Tokens;

/// The label of a controller's templates and pods.
pub(crate) const FLEET: &str = "gyre/fleet";
/// A pod's note of the generation of its template.
pub(crate) const GENERATION: &str = "gyre/generation";
const MAX_PODS: u32 = 10_000;
const DAY_SECONDS: u32 = 86_400;

#[derive(Deserialize)]
pub(crate) struct Template {
    pub metadata: Metadata,
    template: Value,
}

/// What a template's annotations say.
#[derive(Debug)]
pub(crate) struct Backing {
    pub queue: Queue,
    pub max_pods: u32,
    pub slots: u32,
    idle_seconds: u32,
}

impl Template {
    pub fn backing(&self) -> Result<Backing> {
        let text = |key: &str| self.metadata.annotations.get(key).map(|text| text.trim());
        let wrong = |key: &str, wanted: &str| {
            ErrorKind::Invalid.because(format!("the template's annotation {key} must be {wanted}"))
        };
        let number = |key: &str, default: Option<u32>, range: RangeInclusive<u32>| {
            let number = text(key).map_or(default, |text| text.parse().ok());
            let wanted = format!("a number from {} to {}", range.start(), range.end());
            number.filter(|number| range.contains(number)).ok_or_else(|| wrong(key, &wanted))
        };
        let queue = text("gyre/queue").and_then(|name| name.parse::<Queue>().ok());
        Ok(Backing {
            queue: (queue.filter(|queue| queue.name() == queue.as_str()))
                .ok_or_else(|| wrong("gyre/queue", "a queue's name, with no alias or image"))?,
            max_pods: number("gyre/max-pods", None, 0..=MAX_PODS)?,
            slots: number("gyre/slots", Some(1), 1..=gyre_api::agent::MAX_SLOTS)?,
            idle_seconds: number("gyre/idle-seconds", Some(60), 1..=DAY_SECONDS)?,
        })
    }

    /// The pod with this number. Its first container is the agent, whose token is under `token_key` in the Secret.
    pub fn pod(&self, number: u32, backing: &Backing, tokens: &Tokens, token_key: &str) -> Value {
        let Metadata { name: template, uid, generation, .. } = &self.metadata;
        let name = format!("{template}-{number}");
        let given = &self.template["metadata"];
        let mut metadata = json!({
            "name": name,
            "labels": given["labels"],
            "annotations": given["annotations"],
            "ownerReferences": [{"apiVersion": "v1", "kind": "PodTemplate", "name": template, "uid": uid}],
        });
        metadata["labels"][FLEET] = tokens.fleet().into();
        metadata["annotations"][GENERATION] = generation.to_string().into();
        metadata["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false".into();

        let mut spec = self.template["spec"].clone();
        spec["restartPolicy"] = "Never".into();
        spec["automountServiceAccountToken"] = false.into();
        let agent = &mut spec["containers"][0];
        agent["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        if agent["command"].is_null() {
            agent["command"] = json!(["gyre", "agent"]);
        }
        let variables = [
            json!({"name": "GYRE_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}),
            json!({"name": "GYRE_TOKEN", "valueFrom": {"secretKeyRef": {"name": tokens.fleet(), "key": token_key}}}),
        ];
        append(&mut agent["env"], variables);
        let flags = [
            // Kubernetes expands `$(NAME)`, and turns `$$` into `$`.
            format!("--queue={}", backing.queue.name().replace('$', "$$")),
            format!("--name={}", tokens.agent_name(&name, "$(GYRE_POD_UID)")),
            format!("--slots={}", backing.slots),
            format!("--leave-when-idle={}", backing.idle_seconds),
        ];
        append(&mut agent["args"], flags.map(Value::from));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    }
}

fn append(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    *list = list.as_array().into_iter().flatten().cloned().chain(more).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(annotations: Value) -> Template {
        let spec = json!({
            "restartPolicy": "Always",
            "automountServiceAccountToken": true,
            "containers": [{"args": ["--min-free=1MiB"]}],
        });
        let object =
            json!({"metadata": {"name": "t", "annotations": annotations}, "template": {"spec": spec}});
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn a_wrong_annotation_is_named() {
        for (key, value) in [
            ("gyre/queue", "q@image"),
            ("gyre/queue", ""),
            ("gyre/max-pods", "-1"),
            ("gyre/slots", "0"),
            ("gyre/idle-seconds", "1m"),
        ] {
            let mut annotations = json!({"gyre/queue": "q", "gyre/max-pods": " 3 "});
            assert_eq!(template(annotations.clone()).backing().unwrap().max_pods, 3);
            annotations[key] = value.into();
            assert!(template(annotations).backing().unwrap_err().message.contains(key), "{key}");
        }
    }

    #[test]
    fn a_template_cannot_give_a_pod_restarts_or_a_service_account_token() {
        let template = template(json!({"gyre/queue": "q", "gyre/max-pods": "3"}));
        let tokens = serde_json::from_value(json!({"metadata": {"name": "f", "uid": "ab-cd"}})).unwrap();
        let pod = template.pod(2, &template.backing().unwrap(), &tokens, "key");
        assert_eq!(pod["spec"]["restartPolicy"], "Never");
        assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
        let flags = [
            "--min-free=1MiB",
            "--queue=q",
            "--name=t-2.$(GYRE_POD_UID).ab",
            "--slots=1",
            "--leave-when-idle=60",
        ];
        assert_eq!(pod["spec"]["containers"][0]["args"], json!(flags));
    }
}
