//! A server's store, for pushing and pulling.

use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::Mutex;

use gyre_blobs::Remote;
use gyre_digest::Digest;
use ureq::SendBody;
use ureq::http::Method;

use super::Client;
use super::wire::{DirectPack, JSON_TYPE, PACK_TYPE, PackRequest};
use crate::{ContentScope, Error, ErrorKind};

pub(super) struct Content<'a> {
    pub client: &'a Client,
    pub scope: ContentScope,
    /// The blobs that were asked for one by one.
    pub asked: Mutex<HashSet<Digest>>,
}

/// Gives the error a kind that the store does not try again: the client has already been patient.
fn for_good(error: Error) -> io::Error {
    let kind = match error.kind {
        ErrorKind::Unauthenticated | ErrorKind::Forbidden => io::ErrorKind::PermissionDenied,
        ErrorKind::NotFound | ErrorKind::Unavailable => io::ErrorKind::NotFound,
        _ => io::ErrorKind::InvalidInput,
    };
    io::Error::new(kind, error)
}

impl Content<'_> {
    fn pack(&self, wanted: &PackRequest) -> io::Result<Box<dyn Read + '_>> {
        let ContentScope::Tree { job, tree } = self.scope else {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "a download names its job and tree"));
        };
        let request = self.client.request(Method::POST, format_args!("/jobs/{job}/trees/{tree}/pack"));
        // To resume, the server first reads the part that it will skip.
        let request =
            if wanted.offset > 0 { request.slow() } else { request }.json(wanted).map_err(for_good)?;
        let body = self.client.persist(|| request.open()).map_err(for_good)?;
        if body.mime_type() != Some(JSON_TYPE) {
            return Ok(Box::new(body.into_reader()));
        }
        let DirectPack { url } = serde_json::from_reader(body.into_reader())?;
        // With no token, which is for the server alone.
        let get = self.client.agent.get(&url).config().http_status_as_error(true);
        let silence = Some(self.client.options.silence);
        let answer = get.timeout_connect(silence).timeout_per_read(silence).build().call();
        Ok(Box::new(answer.map_err(io::Error::other)?.into_body().into_reader()))
    }
}

impl Remote for Content<'_> {
    fn missing(&self, digests: &[Digest]) -> io::Result<Vec<Digest>> {
        let request = self.client.request(Method::POST, "/content/missing").slow();
        request.json(digests).and_then(|request| request.answer()).map_err(for_good)
    }

    fn upload(&self, pack: &mut dyn Read) -> io::Result<()> {
        let request = self.client.request(Method::POST, "/content/packs");
        let mut pack = pack.take(u64::MAX);
        let mut attempt = || match request.send(SendBody::from_reader(&mut pack), Some(PACK_TYPE), true) {
            // A pack is read only once. The store makes a new one of what has not arrived.
            Err(error)
                if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Conflict)
                    && pack.limit() < u64::MAX =>
            {
                Ok(Err(io::Error::new(io::ErrorKind::ConnectionAborted, error)))
            }
            sent => sent.map(|_| Ok(())),
        };
        self.client.persist(&mut attempt).map_err(for_good)?
    }

    fn download(&self, digests: &[Digest]) -> io::Result<Box<dyn Read + '_>> {
        // Whatever went wrong with the bucket, the next try goes through the server.
        let direct = matches!(digests, [one] if self.asked.lock().is_ok_and(|mut asked| asked.insert(*one)));
        self.pack(&PackRequest { digests: digests.to_vec(), offset: 0, direct })
    }

    fn received(&self, digest: Digest) -> io::Result<u64> {
        self.client.request(Method::GET, format_args!("/content/partial/{digest}")).answer().map_err(for_good)
    }

    fn download_from(&self, digest: Digest, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        self.pack(&PackRequest { digests: vec![digest], offset, direct: false })
    }
}
