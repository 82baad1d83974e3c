//! `gyre queues` and `gyre agents`.

use gyre_api::FarmApi;
use gyre_api::fleet::{AgentAction, AgentStatus, QueueSettings, QueueStatus};
use gyre_core::queue::Queue;
use serde_json::json;

use crate::connection::Connection;
use crate::failure::{Exit, Failure, Result};
use crate::output::{self, text};

#[derive(clap::Args)]
pub struct Queues {
    #[command(subcommand)]
    change: Option<QueueChange>,
}

#[derive(clap::Subcommand)]
enum QueueChange {
    /// Add a queue, so that jobs can wait in it before it has agents
    Add { queue: Queue },
    /// Remove a queue that has no agents and no unfinished jobs
    Remove { queue: Queue },
    /// Let anyone who can reach the server run commands on the queue's agents, with no token
    Open { queue: Queue },
    /// Require a token again
    Close { queue: Queue },
}

impl QueueChange {
    fn apply(self, farm: &dyn FarmApi) -> Result<()> {
        let exists = |queue: &Queue| {
            farm.queues().map(|all| all.iter().any(|it| it.settings.name.to_lowercase() == queue.key()))
        };
        let put = |queue: Queue, open| farm.put_queue(&QueueSettings { name: queue.into(), open });
        match self {
            Self::Add { queue } if exists(&queue)? => {}
            Self::Open { queue } | Self::Close { queue } if !exists(&queue)? => {
                let help = format!("`gyre queues add {}` adds it", text::argument(queue.as_str()));
                return Err(Failure::bad_input(format!("the farm has no queue named {queue}")).help(help));
            }
            Self::Add { queue } | Self::Close { queue } => put(queue, false)?,
            Self::Open { queue } => put(queue, true)?,
            Self::Remove { queue } => farm.remove_queue(queue.as_str())?,
        }
        Ok(())
    }
}

impl Queues {
    pub fn run(self, json: bool) -> Result {
        let farm = Connection::open()?.farm;
        self.change.map(|change| change.apply(&*farm)).transpose()?;
        let queues = farm.queues()?;
        if json {
            output::print_json(&json!({ "queues": queues }))?;
            return Ok(Exit::Passed);
        }
        let row = |queue: &QueueStatus| {
            let backlog = queue.backlog_seconds.map(|seconds| format!("; about {}", text::duration(seconds)));
            [
                text::line(&queue.settings.name),
                if queue.settings.open { "open" } else { "token" }.to_owned(),
                queue.agents.to_string(),
                queue.slots.to_string(),
                queue.containers.iter().map(text::variant).collect::<Vec<_>>().join(", "),
                queue.running.to_string(),
                queue.waiting.to_string(),
                text::line(&queue.waiting_reason.iter().cloned().chain(backlog).collect::<String>()),
            ]
        };
        let header = ["QUEUE", "ACCESS", "AGENTS", "SLOTS", "CONTAINERS", "RUNNING", "WAITING", "WHY"];
        output::print_table(
            header,
            queues.iter().map(row).collect(),
            "No queues. `gyre agent --queue NAME` makes one.",
        )?;
        Ok(Exit::Passed)
    }
}

#[derive(clap::Args)]
pub struct Agents {
    #[command(subcommand)]
    change: Option<AgentChange>,
}

#[derive(clap::Subcommand)]
enum AgentChange {
    /// Let an agent finish what it has, and give it no more
    Drain { name: String },
    /// Give work again to an agent that was drained or benched
    Enable { name: String },
    /// Forget a machine that is gone, and give its items to others now
    Remove { name: String },
}

impl Agents {
    pub fn run(self, json: bool) -> Result {
        let farm = Connection::open()?.farm;
        let change = self.change.map(|change| match change {
            AgentChange::Drain { name } => (name, AgentAction::Drain),
            AgentChange::Enable { name } => (name, AgentAction::Enable),
            AgentChange::Remove { name } => (name, AgentAction::Remove),
        });
        change.iter().try_for_each(|(name, action)| farm.manage_agent(name, *action))?;
        let mut agents = farm.agents()?;
        agents.retain(|agent| change.as_ref().is_none_or(|(name, _)| *name == agent.name));
        if json {
            output::print_json(&json!({ "agents": agents }))?;
            return Ok(Exit::Passed);
        }
        let row = |agent: &AgentStatus| {
            [
                agent.name.clone(),
                agent.queue.clone(),
                text::variant(&agent.state),
                format!("{}/{}", agent.running, agent.slots),
                format!("{} {}", agent.os, agent.arch),
                agent.version.clone(),
                text::time(agent.seen_at),
                agent.reason.clone().unwrap_or_default(),
            ]
            .map(|cell| text::line(&cell))
        };
        let header = ["AGENT", "QUEUE", "STATE", "RUNNING", "PLATFORM", "VERSION", "SEEN", "WHY"];
        let if_empty = if change.is_some() { "Removed." } else { "No agents. `gyre agent` starts one." };
        output::print_table(header, agents.iter().map(row).collect(), if_empty)?;
        Ok(Exit::Passed)
    }
}
