//! The figures that Prometheus reads.

use std::time::Duration;

use gyre_api::fleet::{AgentStatus, QueueStatus};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Operation = [(&'static str, &'static str); 1];
type Labels = Vec<(&'static str, String)>;

/// Counted by this process since it started.
pub(crate) struct Stats {
    requests: Family<Labels, Counter>,
    seconds: Family<Operation, Histogram, fn() -> Histogram>,
    held: Gauge,
    refused_connections: Counter,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            held: Gauge::default(),
            refused_connections: Counter::default(),
        }
    }
}

pub(crate) struct Holding<'a>(&'a Gauge);

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Stats {
    pub fn count(&self, operation: &'static str, status: u16, took: Duration) {
        self.requests
            .get_or_create(&vec![("operation", operation.to_owned()), ("status", status.to_string())])
            .inc();
        self.seconds.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
    }

    pub fn count_refused_connection(&self) {
        self.refused_connections.inc();
    }

    pub fn holding(&self) -> Holding<'_> {
        self.held.inc();
        Holding(&self.held)
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("requests", "Calls answered", self.requests.clone());
        registry.register("request_seconds", "Time to answer, with any time held open", self.seconds.clone());
        registry.register("held_calls", "Calls that wait for news", self.held.clone());
        registry.register(
            "refused_connections",
            "Connections past the limit",
            self.refused_connections.clone(),
        );
    }
}

pub(crate) fn register_fleet(registry: &mut Registry, queues: &[QueueStatus], agents: &[AgentStatus]) {
    let mut by_queue = |name: &str, help: &str, value: fn(&QueueStatus) -> u64| {
        let family = Family::<Labels, Gauge>::default();
        for queue in queues {
            family
                .get_or_create(&vec![("queue", queue.settings.name.to_lowercase())])
                .set(value(queue) as i64);
        }
        registry.register(name, help, family);
    };
    by_queue("queue_waiting_items", "Items that wait for a slot", |queue| queue.waiting);
    by_queue("queue_running_items", "Items that agents hold", |queue| queue.running);
    by_queue("queue_jobs", "Unfinished jobs", |queue| queue.jobs.into());
    by_queue("queue_slots", "Slots of the agents that take work", |queue| queue.slots.into());
    by_queue("queue_backlog_seconds", "Forecast until all that waits has started", |queue| {
        queue.backlog_seconds.unwrap_or(0.0) as u64
    });

    let family = Family::<Labels, Gauge>::default();
    for agent in agents {
        let state = format!("{:?}", agent.state).to_lowercase();
        family.get_or_create(&vec![("queue", agent.queue.to_lowercase()), ("state", state)]).inc();
    }
    registry.register("agents", "Agents by state", family);
}
