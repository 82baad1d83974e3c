//! Publishing several jobs at once.

use std::sync::{Arc, mpsc};

use gyre_api::job::JobStatus;
use parking_lot::Mutex;

use crate::{Farm, Service};

/// Publishes the jobs that it is sent, and tells `done` of each: nothing, or what went wrong.
///
/// Nobody waits for its threads, since a monitor that is told to stop has no time for uploads.
pub(crate) fn start(
    service: &Arc<dyn Service>,
    farm: &Farm,
    threads: usize,
    done: impl Fn(Option<String>) + Clone + Send + 'static,
) -> mpsc::Sender<JobStatus> {
    let (sender, queue) = mpsc::channel::<JobStatus>();
    let queue = Arc::new(Mutex::new(queue));
    for _ in 0..threads {
        let (service, farm, queue, done) = (service.clone(), farm.clone(), queue.clone(), done.clone());
        std::thread::spawn(move || {
            for job in std::iter::from_fn(|| queue.lock().recv().ok()) {
                let problem = service.publish(&farm, &job).err();
                done(problem.map(|why| format!("The results of job {} were not published: {why}", job.id)));
            }
        });
    }
    sender
}

/// Publishes finished jobs. Returns what went wrong.
pub fn publish_all(
    service: &Arc<dyn Service>,
    farm: &Farm,
    jobs: &[JobStatus],
    threads: usize,
) -> Vec<String> {
    let (sender, problems) = mpsc::channel();
    let queue = start(service, farm, threads, move |problem| drop(sender.send(problem)));
    jobs.iter().for_each(|job| drop(queue.send(job.clone())));
    drop(queue);
    problems.into_iter().flatten().collect()
}
