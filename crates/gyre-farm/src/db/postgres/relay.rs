//! Carries rings between servers, by LISTEN and NOTIFY.
//!
//! They are sent after the commit, since transactions that notify commit one at a time. If a server dies in
//! between, waiters elsewhere get the news when their call times out and they ask again.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gyre_api::Result;
use parking_lot::{Condvar, Mutex};
use postgres_protocol::message::backend::Message;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::pool::Pool;
use super::wire::{Connector, Wire};
use crate::bell::{Bell, EVERYONE, Ring, Topic};
use crate::db::{Connection, params};

/// Rings that come within this time share a notification.
const GATHER: Duration = Duration::from_millis(5);
/// Most transactions are over in this time.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
const RECONNECT: Duration = Duration::from_millis(200);
/// How long the listener may outlive its farm.
const LISTEN_PATIENCE: Duration = Duration::from_secs(1);
/// PostgreSQL takes less than 8,000.
const MAX_PAYLOAD_BYTES: usize = 7000;

#[derive(Serialize, Deserialize)]
struct Notice<R> {
    from: Uuid,
    /// `None` wakes everyone.
    rings: Option<R>,
}

#[derive(Default)]
struct Outbox {
    rings: HashMap<Topic, usize>,
    /// For this server's own bell.
    later: HashSet<Topic>,
    /// Some rings could not be sent.
    lost: bool,
}

struct Shared {
    id: Uuid,
    channel: String,
    connector: Arc<Connector>,
    bell: Arc<Bell>,
    outbox: Mutex<Outbox>,
    filled: Condvar,
    closed: AtomicBool,
}

pub(super) struct Relay(Arc<Shared>);

impl Relay {
    pub fn start(connector: Arc<Connector>, bell: Arc<Bell>) -> Result<Self> {
        let relay = Self(Arc::new(Shared {
            id: Uuid::new_v4(),
            channel: format!("gyre_{}", connector.address.schema),
            connector,
            bell,
            outbox: Mutex::default(),
            filled: Condvar::new(),
            closed: false.into(),
        }));
        let (sender, listener) = (relay.0.clone(), relay.0.clone());
        let wire = listener.subscribe().map_err(|error| listener.connector.failure(&error))?;
        std::thread::Builder::new().name("notify".into()).spawn(move || sender.keep_sending())?;
        std::thread::Builder::new().name("listen".into()).spawn(move || listener.keep_listening(wire))?;
        Ok(relay)
    }

    /// Rings the bells of the other servers.
    pub fn pass_on(&self, rings: &[Ring]) {
        let mut outbox = self.0.outbox.lock();
        for (topic, listeners) in rings {
            let sum = outbox.rings.entry(topic.clone()).or_default();
            *sum = sum.saturating_add(*listeners);
        }
        self.0.filled.notify_one();
    }

    /// Rings this server's bell in a moment.
    pub fn ring_later(&self, topic: Topic) {
        self.0.outbox.lock().later.insert(topic);
        self.0.filled.notify_one();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _outbox = self.0.outbox.lock();
        self.0.closed.store(true, Relaxed);
        self.0.filled.notify_one();
    }
}

impl Shared {
    fn keep_sending(&self) {
        let pool = Pool::new(self.connector.clone());
        let mut last_look = Instant::now();
        loop {
            let mut outbox = self.outbox.lock();
            self.filled.wait_while(&mut outbox, |it| {
                it.rings.is_empty() && it.later.is_empty() && !it.lost && !self.closed.load(Relaxed)
            });
            let closed = self.closed.load(Relaxed);
            let (rings, lost) = (Vec::from_iter(outbox.rings.drain()), std::mem::take(&mut outbox.lost));
            if !outbox.later.is_empty() && last_look.elapsed() >= LOOK_AGAIN {
                self.bell.ring(outbox.later.drain().map(|topic| (topic, EVERYONE)));
                last_look = Instant::now();
            }
            drop(outbox);
            let sent = (rings.is_empty() && !lost) || self.send(&pool, (!lost).then_some(&rings)).is_ok();
            if closed {
                return;
            }
            self.outbox.lock().lost |= !sent;
            std::thread::sleep(if sent { GATHER } else { RECONNECT });
        }
    }

    fn send(&self, pool: &Pool, rings: Option<&[Ring]>) -> Result<()> {
        pool.with(|session| {
            for payload in payloads(self.id, rings) {
                session.execute("SELECT pg_notify(?1, ?2)", params![self.channel, payload])?;
            }
            session.settle()
        })?
    }

    fn subscribe(&self) -> io::Result<Wire> {
        let mut wire = self.connector.connect(Some(LISTEN_PATIENCE))?;
        wire.command(&format!("LISTEN {}", self.channel)).map(|()| wire)
    }

    fn keep_listening(&self, wire: Wire) {
        let mut wire = Some(wire);
        while !self.closed.load(Relaxed) {
            match wire.as_mut().map(Wire::receive) {
                Some(Ok(Message::NotificationResponse(body))) => {
                    self.hear(body.message().unwrap_or_default())
                }
                Some(Ok(_)) => {}
                // A peer that is really gone gives another error at the next read.
                Some(Err(it)) if matches!(it.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => {
                }
                Some(Err(error)) => {
                    tracing::warn!(%error, "lost the connection to the database");
                    wire = None;
                }
                None => {
                    std::thread::sleep(RECONNECT);
                    wire = self.subscribe().ok().inspect(|_| self.bell.ring_all());
                }
            }
        }
    }

    fn hear(&self, payload: &str) {
        match serde_json::from_str::<Notice<Vec<Ring>>>(payload) {
            Ok(Notice { from, .. }) if from == self.id => {}
            Ok(Notice { rings: Some(rings), .. }) => self.bell.ring(rings),
            // A newer server may know more topics.
            Ok(_) | Err(_) => self.bell.ring_all(),
        }
    }
}

fn payloads(from: Uuid, rings: Option<&[Ring]>) -> Vec<String> {
    let whole = serde_json::to_string(&Notice { from, rings }).expect("rings are plain data");
    match rings {
        _ if whole.len() <= MAX_PAYLOAD_BYTES => vec![whole],
        Some(rings @ [_, _, ..]) => {
            rings.chunks(rings.len().div_ceil(2)).flat_map(|half| payloads(from, Some(half))).collect()
        }
        _ => payloads(from, None),
    }
}
