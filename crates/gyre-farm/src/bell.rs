//! Wakes the callers that are waiting for a change, so that nobody polls.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use event_listener::{Event, EventListener, IntoNotification};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Topic {
    /// A pool has new work.
    Work(String),
    /// There is news for the agent of this name.
    Agent(String),
    Job(Uuid),
    JobFinished(Uuid),
    Log(Uuid),
}

/// A topic, and how many of its listeners to wake.
pub(crate) type Ring = (Topic, usize);
pub(crate) const EVERYONE: usize = usize::MAX;

#[derive(Default)]
pub(crate) struct Bell(Mutex<HashMap<Topic, Event>>);

impl Bell {
    pub fn listen(&self, topics: impl IntoIterator<Item = Topic>) -> Wake {
        let mut events = self.0.lock();
        if events.len() == events.capacity() {
            events.retain(|_, event| event.total_listeners() > 0);
            let kept = events.len();
            events.reserve(kept);
        }
        Wake(topics.into_iter().map(|topic| events.entry(topic).or_default().listen()).collect())
    }

    pub fn ring(&self, rings: impl IntoIterator<Item = Ring>) {
        let events = self.0.lock();
        for (topic, listeners) in rings {
            if let Some(event) = events.get(&topic) {
                event.notify(listeners.additional());
            }
        }
    }

    /// For when rings may have been missed.
    pub fn ring_all(&self) {
        for event in self.0.lock().values() {
            event.notify(EVERYONE);
        }
    }
}

/// Completes when the answer to a call may have changed.
pub struct Wake(Vec<EventListener>);

impl Future for Wake {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let rang = self.0.iter_mut().any(|listener| Pin::new(listener).poll(context).is_ready());
        if rang { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Wake {
    /// Returns whether it completed in time.
    pub(crate) fn block(mut self, limit: Duration) -> bool {
        struct Unpark(Thread);
        impl std::task::Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        let begun = Instant::now();
        while Pin::new(&mut self).poll(&mut Context::from_waker(&waker)).is_pending() {
            let Some(left) = limit.checked_sub(begun.elapsed()) else { return false };
            std::thread::park_timeout(left);
        }
        true
    }
}

/// The answer to a call that may be held open.
pub struct Polled<T> {
    pub answer: T,
    /// Present if the answer holds no news. Wait for it and ask again, or give this answer when time is up.
    pub wake: Option<Wake>,
}
