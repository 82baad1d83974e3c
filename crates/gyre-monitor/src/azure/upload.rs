//! Sends a job's results to its run, each exactly once.
//!
//! The service has no idempotency key. But a run's results are sent in one fixed order, so the number that it
//! holds says where to go on, after a lost reply and after a killed monitor alike.

use gyre_api::job::ItemFilter;
use gyre_api::pages;
use parking_lot::Mutex;
use serde::Deserialize;
use ureq::http::Method;
use uuid::Uuid;

use super::attachments::Attachment;
use super::results::{Item, Node};
use super::{List, Style};
use crate::http::{Http, repeat};
use crate::{Error, Farm, Result};

/// Sub-results count too.
const BATCH_NODES: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
const ATTACHMENT_THREADS: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    id: i64,
    sub_results: Option<Vec<Stored>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Posted {
    Listed(List<Stored>),
    Bare(Vec<Stored>),
}

/// An attachment, where it goes, and whether it may be there already.
type Parcel<'a> = (&'a Attachment, String, bool);

pub(super) struct Upload<'a> {
    http: &'a Http,
    farm: &'a Farm,
    job: Uuid,
    run: &'a str,
    is_resumed: bool,
    /// How many results the run holds of the batches so far.
    position: usize,
    /// The run may hold more than that.
    is_ahead: bool,
}

impl<'a> Upload<'a> {
    pub fn new(http: &'a Http, farm: &'a Farm, job: Uuid, run: &'a str, is_resumed: bool) -> Self {
        Self { http, farm, job, run, is_resumed, position: 0, is_ahead: is_resumed }
    }

    pub fn send_job(&mut self, style: Style) -> Result<()> {
        let (mut batch, mut nodes, mut bytes) = (Vec::new(), 0, 0);
        let mut logs = Vec::new();
        for item in pages::items(&*self.farm.api, self.job, ItemFilter::default()) {
            let (results, unheld) = Item::read(self.farm, self.job, &item?, style)?;
            logs.extend(unheld);
            for result in results {
                if nodes + result.nodes() > BATCH_NODES || bytes > BATCH_BYTES {
                    self.send_batch(&batch)?;
                    (nodes, bytes) = (0, 0);
                    batch.clear();
                }
                nodes += result.nodes();
                bytes += result.bytes();
                batch.push(result);
            }
        }
        if !batch.is_empty() {
            self.send_batch(&batch)?;
        }
        let url = format!("{}/attachments?api-version=7.1", self.run);
        self.attach(logs.iter().map(|log| (log, url.clone(), self.is_resumed)).collect())
    }

    fn send_batch(&mut self, batch: &[Node]) -> Result<()> {
        let url = format!("{}/results?api-version=7.1-preview.6", self.run);
        let mut found = Vec::new();
        let posted = repeat(|is_unsure| {
            if is_unsure || self.is_ahead {
                let page = format!(
                    "{}/results?$skip={}&$top={}&api-version=7.1",
                    self.run,
                    self.position,
                    batch.len()
                );
                found = self.http.get::<List<Stored>>(&page)?.value;
            }
            let missing = &batch[found.len().min(batch.len())..];
            if missing.is_empty() {
                return Ok(Vec::new());
            }
            let (Posted::Listed(List { value }) | Posted::Bare(value)) =
                self.http.send(Method::POST, &url, &missing)?;
            if value.len() != missing.len() {
                return Err(Error::Refused(format!(
                    "{} took {} of {} results",
                    self.run,
                    value.len(),
                    missing.len()
                )));
            }
            Ok(value)
        })?;
        self.is_ahead &= posted.is_empty();

        let mut parcels = Vec::new();
        let stored = found.into_iter().map(|it| (it, true)).chain(posted.into_iter().map(|it| (it, false)));
        // The service gives -1 to a result that it did not keep.
        for (result, (mut stored, is_old)) in
            batch.iter().zip(stored).filter(|(_, (stored, _))| stored.id >= 0)
        {
            self.position += 1;
            let url = format!("{}/results/{}", self.run, stored.id);
            if stored.sub_results.is_none() && result.sub_results.iter().any(has_attachments) {
                stored = self.http.get(&format!("{url}?detailsToInclude=subResults&api-version=7.1"))?;
            }
            let url = format!("{url}/attachments?api-version=7.1-preview.1");
            parcels.extend(result.attachments.iter().map(|attachment| (attachment, url.clone(), is_old)));
            address_sub_results(result, &stored, &mut |attachment, id| {
                parcels.push((attachment, format!("{url}&testSubResultId={id}"), is_old));
            });
        }
        self.attach(parcels)
    }

    /// Each attachment is a request of its own.
    fn attach(&self, parcels: Vec<Parcel>) -> Result<()> {
        let threads = parcels.len().min(ATTACHMENT_THREADS);
        let (parcels, failure) = (Mutex::new(parcels.into_iter()), Mutex::new(Ok(())));
        let send_some = || {
            let sent =
                std::iter::from_fn(|| parcels.lock().next()).try_for_each(|(attachment, url, is_old)| {
                    attachment.send(self.http, self.farm, self.job, &url, is_old)
                });
            if sent.is_err() {
                *failure.lock() = sent;
            }
        };
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(send_some))));
        failure.into_inner()
    }
}

fn has_attachments(node: &Node) -> bool {
    !node.attachments.is_empty() || node.sub_results.iter().any(has_attachments)
}

/// The service answers with sub-results in the order in which it got them.
fn address_sub_results<'a>(node: &'a Node, stored: &Stored, found: &mut impl FnMut(&'a Attachment, i64)) {
    for (node, stored) in node.sub_results.iter().zip(stored.sub_results.iter().flatten()) {
        node.attachments.iter().for_each(|attachment| found(attachment, stored.id));
        address_sub_results(node, stored, found);
    }
}
