//! Agents' rows: joining, leaving and being taken out of service.

use gyre_api::agent::{AgentInfo, Exchange};
use gyre_api::fleet::{AgentAction, AgentState, AgentStatus};
use gyre_api::{ErrorKind, Result};
use gyre_core::health::Health;
use uuid::Uuid;

use crate::Farm;
use crate::bell::{EVERYONE, Topic};
use crate::books::Books;
use crate::db::{Durability, Json, Tx, from_row, params};

pub(crate) struct Agent {
    pub id: i64,
    pub name: String,
    pub pool: String,
    /// The name of the token that it joined with.
    pub owner: String,
    pub session: Uuid,
    pub sequence: u32,
    pub online: bool,
    pub paused: Option<String>,
    pub drained: bool,
    pub benched: Option<String>,
    pub health: Health,
}
from_row!(Agent { id, name, pool, owner, session, sequence, online, paused, drained, benched, health });
from_row!(Health { streak, since, strikes });

const COLUMNS: &str = "id, name, pool, owner, session, sequence, online, paused, drained, benched, streak, streak_since, strikes";
/// True of the agents that take work.
pub(crate) const WORKING: &str = "online = 1 AND paused IS NULL AND drained = 0 AND benched IS NULL";

impl Agent {
    pub fn named(tx: &mut Tx<'_>, name: &str) -> Result<Option<Self>> {
        tx.optional(&format!("SELECT {COLUMNS} FROM agents WHERE name = ?1 /*FOR UPDATE*/"), params![name])
    }

    pub fn with_id(tx: &mut Tx<'_>, id: i64) -> Result<Option<Self>> {
        tx.optional(&format!("SELECT {COLUMNS} FROM agents WHERE id = ?1 /*FOR UPDATE*/"), params![id])
    }

    pub fn takes_work(&self) -> bool {
        self.state() == AgentState::Ready
    }

    fn state(&self) -> AgentState {
        match self {
            Self { online: false, .. } => AgentState::Offline,
            Self { benched: Some(_), .. } => AgentState::Benched,
            Self { drained: true, .. } => AgentState::Drained,
            Self { paused: Some(_), .. } => AgentState::Paused,
            _ => AgentState::Ready,
        }
    }

    pub fn save(&self, tx: &mut Tx<'_>) -> Result<()> {
        let Health { streak, since, strikes } = self.health;
        tx.execute(
            "UPDATE agents SET sequence = ?2, online = ?3, paused = ?4, drained = ?5, benched = ?6, streak = ?7,
                               streak_since = ?8, strikes = ?9
             WHERE id = ?1",
            params![self.id, self.sequence, self.online, self.paused, self.drained, self.benched, streak, since, strikes],
        )
    }
}

/// Another agent, as far as it bears on who gets an item.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub id: i64,
    pub benched: bool,
    pub health: Health,
}
from_row!(Peer { id, benched, health });

const PEER_COLUMNS: &str =
    "agents.id, CASE WHEN benched IS NULL THEN 0 ELSE 1 END, streak, streak_since, strikes";

impl Peer {
    pub fn with_id(tx: &mut Tx<'_>, id: i64) -> Result<Option<Self>> {
        tx.optional(&format!("SELECT {PEER_COLUMNS} FROM agents WHERE id = ?1"), params![id])
    }
}

/// The working agents that could take an item of `job`.
pub(crate) fn able_to_run(tx: &mut Tx<'_>, job: i64) -> Result<Vec<Peer>> {
    let sql = format!(
        "SELECT {PEER_COLUMNS} FROM jobs JOIN agents ON agents.pool = jobs.pool AND agents.containers >= jobs.containers
         WHERE jobs.id = ?1 AND {WORKING}"
    );
    tx.all(&sql, params![job])
}

impl Farm {
    /// Finds the caller's row, or makes it. A new session ends the leases of the one before.
    pub(crate) fn admit(
        &self,
        books: &mut Books<'_>,
        exchange: &Exchange,
        pool: &str,
        owner: &str,
    ) -> Result<Agent> {
        let info = &exchange.agent;
        let mut known = Agent::named(books.tx, &info.name)?;
        if known.is_none() {
            books.tx.take_turn(&format!("agent {}", info.name))?;
            known = Agent::named(books.tx, &info.name)?;
        }
        if let Some(mut known) = known {
            if known.session == info.session && known.owner == owner && known.pool == pool {
                return Ok(known);
            }
            if known.online && (exchange.joined || known.owner != owner) {
                return Err(
                    ErrorKind::Conflict.because(format!("another agent named {} is at work", info.name))
                );
            }
            self.take_offline(books, &mut known, "was restarted")?;
        }
        if self.own_pool.is_none() {
            books.tx.execute(
                "INSERT INTO queues (pool, name, open) VALUES (?1, ?2, 0) ON CONFLICT DO NOTHING",
                params![pool, info.queue],
            )?;
        }
        let sql = format!(
            "INSERT INTO agents (name, pool, owner, info, session, slots, containers) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (name) DO UPDATE SET pool = ?2, owner = ?3, info = ?4, session = ?5, slots = ?6,
                                              containers = ?7, sequence = 0
             RETURNING {COLUMNS}"
        );
        books.tx.one(
            &sql,
            params![info.name, pool, owner, Json(info), info.session, info.slots, info.containers.is_some()],
        )
    }

    /// Ends all the agent's leases. `what_happened` completes "the agent ...".
    pub(crate) fn take_offline(
        &self,
        books: &mut Books<'_>,
        agent: &mut Agent,
        what_happened: &str,
    ) -> Result<()> {
        agent.online = false;
        agent.save(books.tx)?;
        self.lose_leases(books, agent, what_happened)?;
        // Items that were being kept for it are now for anyone.
        books.rings.push((Topic::Work(agent.pool.clone()), EVERYONE));
        books.rings.push((Topic::Agent(agent.name.clone()), EVERYONE));
        Ok(())
    }

    pub(crate) fn list_agents(&self) -> Result<Vec<AgentStatus>> {
        let sql = format!(
            "SELECT {COLUMNS}, info, seen_at,
                    (SELECT count(*) FROM leases WHERE leases.agent = agents.id AND started_at IS NOT NULL)
             FROM agents WHERE pool NOT LIKE '@%' ORDER BY pool, name"
        );
        let rows: Vec<(Agent, Json<AgentInfo>, i64, u32)> =
            self.database.read(|tx| tx.all(&sql, params![]))?;
        let status = |(agent, Json(info), seen_at, running): (Agent, Json<AgentInfo>, _, _)| {
            let AgentInfo { name, queue, slots, os, arch, containers, version, .. } = info;
            let state = agent.state();
            let reason = agent.benched.or(agent.paused.filter(|_| agent.online));
            AgentStatus { name, queue, state, reason, slots, running, os, arch, containers, version, seen_at }
        };
        Ok(rows.into_iter().map(status).collect())
    }

    pub(crate) fn act_on_agent(&self, name: &str, action: AgentAction) -> Result<()> {
        self.transact(Durability::Full, |books| {
            let mut agent = Agent::named(books.tx, name)?
                .ok_or_else(|| ErrorKind::NotFound.because(format!("there is no agent named {name}")))?;
            match action {
                AgentAction::Drain => agent.drained = true,
                AgentAction::Enable => (agent.drained, agent.benched, agent.health) = Default::default(),
                AgentAction::Remove => {
                    self.take_offline(books, &mut agent, "was removed")?;
                    return books.tx.execute("DELETE FROM agents WHERE id = ?1", params![agent.id]);
                }
            }
            books.rings.push((Topic::Work(agent.pool.clone()), EVERYONE));
            agent.save(books.tx)
        })
    }
}
