//! From planned jobs to jobs on a farm: store the payloads, upload what is missing, and submit in parts.

use std::collections::{HashMap, HashSet};

use gyre_blobs::Store;
use gyre_core::job::{Content, Job, Source};
use rayon::prelude::*;
use uuid::Uuid;

use crate::job::{JobStatus, MAX_ITEMS_PER_PART, Submission};
use crate::{ContentScope, FarmApi, Result};

/// A part ends early once its items hold about this much text.
const PART_BYTES: usize = 4 << 20;

/// Puts the payloads of `jobs` within the farm's reach. Returns the jobs, and the bytes that had to be uploaded.
pub fn upload(farm: &dyn FarmApi, store: &Store, jobs: Vec<Job<Source>>) -> Result<(Vec<Job>, u64)> {
    let sources: Vec<&Source> =
        jobs.iter().flat_map(Job::payloads).collect::<HashSet<_>>().into_iter().collect();
    let stored = |source: &&Source| Ok(((*source).clone(), snapshot(store, source)?));
    // Starting the thread pool takes longer than a small job does.
    let contents: HashMap<Source, Content> = match sources.len() {
        ..2 => sources.iter().map(stored).collect::<Result<_>>()?,
        _ => sources.par_iter().map(stored).collect::<Result<_>>()?,
    };
    let trees: Vec<_> =
        contents.values().filter_map(Content::tree).collect::<HashSet<_>>().into_iter().collect();
    let uploaded = match farm.content(ContentScope::Upload) {
        Some(remote) if !trees.is_empty() => store.push(&*remote, &trees, &[])?,
        _ => 0,
    };
    Ok((jobs.into_iter().map(|job| job.map_payloads(|source| contents[&source].clone())).collect(), uploaded))
}

fn snapshot(store: &Store, source: &Source) -> gyre_blobs::Result<Content> {
    match source {
        Source::Directory(path) => store.snapshot_dir(path).map(Content::Tree),
        Source::Archive(path) => store.snapshot_archive(path).map(Content::Tree),
        Source::File(path) => store.snapshot_file(path).map(Content::Tree),
        Source::Url(url) => Ok(Content::Url(url.clone())),
    }
}

/// Sends a job whose payloads the farm has. Sending it again under the same `id` changes nothing.
pub fn submit(farm: &dyn FarmApi, id: Uuid, job: Job) -> Result<JobStatus> {
    let Job { queue, labels, setup, items } = job;
    let mut part =
        Submission { id, queue, labels, setup, total: items.len() as u32, offset: 0, items: Vec::new() };
    let mut items = items.into_iter();
    loop {
        let mut bytes = 0;
        while part.items.len() < MAX_ITEMS_PER_PART
            && bytes < PART_BYTES
            && let Some(item) = items.next()
        {
            bytes += item.text_bytes();
            part.items.push(item);
        }
        let status = farm.submit(&part)?;
        if items.len() == 0 {
            return Ok(status);
        }
        part.offset += part.items.drain(..).len() as u32;
    }
}
