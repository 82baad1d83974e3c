//! Spreads a list over threads that live only for the call, so that slow disks and networks never starve a pool.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const MAX_THREADS: usize = 8;
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// How many threads are worth starting to read or write this much.
pub(crate) fn threads_for(files: usize, bytes: u64) -> usize {
    match files / 256 + (bytes >> 22) as usize {
        0 | 1 => 1,
        wanted => wanted.min(*CORES).min(MAX_THREADS),
    }
}

/// Results are in the order of `items`. The first error stops the work.
pub(crate) fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let threads = threads.min(items.len());
    if threads <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    // Short runs of neighbours, since threads that work in one folder wait for each other.
    let run = (items.len() / (threads * 32)).clamp(1, 16);
    let runs: Vec<_> = items.chunks(run).collect();
    let done = Mutex::new(Vec::with_capacity(runs.len()));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(run) = runs.get(index) else { break };
            let results: Result<Vec<R>, E> = run.iter().map(&work).collect();
            if results.is_err() {
                next.store(runs.len(), Relaxed);
            }
            lock(&done).push((index, results));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // A machine that is out of threads gets the work done by fewer.
            let _ = thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut done = std::mem::take(&mut *lock(&done));
    done.sort_unstable_by_key(|(index, _)| *index);
    let mut all = Vec::with_capacity(items.len());
    for (_, results) in done {
        all.extend(results?);
    }
    Ok(all)
}

/// Visits folders, starting with `top`. A visit gives what it found and the folders below, and `gather` is handed
/// the findings one at a time. Other threads join in once the walk proves long.
pub(crate) fn walk<T: Send, R, E: Send>(
    top: T,
    visit: impl Fn(T) -> Result<(R, Vec<T>), E> + Sync,
    gather: impl FnMut(R) -> Result<(), E> + Send,
) -> Result<(), E> {
    let state = Mutex::new(Walk { waiting: vec![top], busy: 0, gather, outcome: Ok(()) });
    let progress = Condvar::new();
    let step = || {
        let is_stalled = |walk: &mut Walk<T, _, E>| walk.waiting.is_empty() && walk.busy > 0;
        let mut walk = progress.wait_while(lock(&state), is_stalled).unwrap_or_else(PoisonError::into_inner);
        let Some(dir) = walk.waiting.pop() else { return false };
        walk.busy += 1;
        drop(walk);
        let visited = visit(dir);
        let mut walk = lock(&state);
        let was_stalled = walk.waiting.is_empty();
        walk.busy -= 1;
        if walk.outcome.is_ok() {
            walk.outcome =
                visited.and_then(|(found, below)| (walk.gather)(found).map(|()| walk.waiting.extend(below)));
        }
        if walk.outcome.is_err() {
            walk.waiting.clear();
        }
        if was_stalled {
            progress.notify_all();
        }
        true
    };
    let started = Instant::now();
    while step() {
        if started.elapsed() > Duration::from_millis(1) {
            thread::scope(|scope| {
                for _ in 1..CORES.min(MAX_THREADS) {
                    let _ = thread::Builder::new().spawn_scoped(scope, || while step() {});
                }
                while step() {}
            });
        }
    }
    state.into_inner().unwrap_or_else(PoisonError::into_inner).outcome
}

struct Walk<T, G, E> {
    waiting: Vec<T>,
    busy: usize,
    gather: G,
    outcome: Result<(), E>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
