//! S3, Google Cloud Storage and Azure Blob Storage, as a farm's [`Bucket`].

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Cursor, Read};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use gyre_api::{ErrorKind, Result};
use gyre_farm::Bucket;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::signer::{Method, Signer, Url};
use object_store::{ClientOptions, MultipartUpload, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::{Handle, Runtime};

const SCHEMES: [&str; 3] = ["s3", "gs", "az"];
/// S3 allows 10,000 parts, so they grow with the upload.
const PART_BYTES: u64 = 8 << 20;
const PARTS_PER_SIZE: usize = 1000;
const PARTS_AT_ONCE: usize = 3;
/// Short, since a caller is waiting and will ask again.
const RETRY_TIME: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(30);
const URL_LIFE: Duration = Duration::from_secs(600);

trait Service: ObjectStore + Signer {}
impl<T: ObjectStore + Signer> Service for T {}

pub(crate) struct CloudBucket {
    /// Without the parameters, which may hold keys.
    location: String,
    service: Arc<dyn Service>,
    prefix: Path,
    direct_downloads: bool,
    /// Its own, since callers block, on the server's threads or on none of tokio's.
    runtime: Option<Runtime>,
    handle: Handle,
}

fn refuse(why: impl fmt::Display) -> gyre_api::Error {
    ErrorKind::Invalid.because(format!("the storage URL is unusable: {why}"))
}

impl CloudBucket {
    /// Whether `text` is meant as a bucket's URL, be it right or wrong.
    pub fn is_meant_by(text: &str) -> bool {
        text.trim().split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&&*scheme.to_lowercase()))
    }

    /// The URL's parameters override the provider's usual environment variables. This makes no request.
    pub fn open(text: &str) -> Result<Self> {
        let mut url: Url = text.trim().replace('+', "%2B").parse().map_err(refuse)?;
        if url.host_str().is_none_or(str::is_empty) || !url.username().is_empty() || url.password().is_some()
        {
            return Err(refuse("write s3://BUCKET/PREFIX, with any keys as parameters"));
        }
        let mut settings: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        let direct = settings.extract_if(.., |(name, _)| name == "direct_downloads").last();
        let direct_downloads = direct.map_or(Ok(false), |(_, value)| value.parse());
        url.set_query(None);

        // Fails only if there already is one.
        let _ = Arc::unwrap_or_clone(gyre_api::client::cryptography()).install_default();
        // An endpoint is plain HTTP only if it says so. An object may be of any size.
        let client =
            ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(SILENCE);
        let retry = RetryConfig { max_retries: 3, retry_timeout: RETRY_TIME, ..RetryConfig::default() };
        macro_rules! build {
            ($builder:ty) => {{
                let mut builder = <$builder>::from_env().with_url(url.as_str()).with_client_options(client);
                for (name, value) in settings {
                    let unknown = |_| refuse(format!("it cannot have the parameter {name}"));
                    builder = builder.with_config(name.parse().map_err(unknown)?, value);
                }
                Arc::new(builder.with_retry(retry).build().map_err(refuse)?)
            }};
        }
        let service: Arc<dyn Service> = match url.scheme() {
            "gs" => build!(GoogleCloudStorageBuilder),
            "az" => build!(MicrosoftAzureBuilder),
            _ => build!(AmazonS3Builder),
        };
        let prefix = Path::from_url_path(url.path()).map_err(refuse)?;
        let direct_downloads = direct_downloads.map_err(|_| refuse("direct_downloads is true or false"))?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_name("bucket").enable_all().build()?;
        let (handle, runtime) = (runtime.handle().clone(), Some(runtime));
        Ok(Self { location: url.into(), service, prefix, direct_downloads, runtime, handle })
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    fn failure(&self, cause: impl fmt::Display) -> io::Error {
        io::Error::other(format!("the storage {} failed: {cause}", self.location))
    }

    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        request: impl FnOnce(Arc<dyn Service>) -> F,
    ) -> io::Result<T> {
        start(&self.handle, request(self.service.clone()))().map_err(|error| self.failure(error))
    }

    fn put_parts(
        &self,
        upload: &mut dyn MultipartUpload,
        first: Vec<u8>,
        rest: &mut dyn Read,
    ) -> io::Result<()> {
        let (mut part, mut running) = (first, VecDeque::new());
        for number in 1.. {
            running.push_back(start(&self.handle, upload.put_part(part.into())));
            part = read_part(rest, PART_BYTES << (number / PARTS_PER_SIZE))?;
            let allowed = if part.is_empty() { 0 } else { PARTS_AT_ONCE - 1 };
            for finish in running.drain(..running.len().saturating_sub(allowed)) {
                finish().map_err(|error| self.failure(error))?;
            }
            if part.is_empty() {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for CloudBucket {
    fn drop(&mut self) {
        // Waiting for it would panic on one of the server's threads.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl fmt::Debug for CloudBucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location)
    }
}

/// Returns a function that waits for the outcome.
fn start<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
    runtime: &Handle,
    request: F,
) -> impl FnOnce() -> io::Result<T> + use<T, F> {
    let (sender, outcome) = mpsc::sync_channel(1);
    runtime.spawn(async move { drop(sender.send(request.await)) });
    move || outcome.recv().map_err(io::Error::other)?.map_err(io::Error::other)
}

fn read_part(from: &mut dyn Read, size: u64) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    from.take(size).read_to_end(&mut part).map(|_| part)
}

impl Bucket for CloudBucket {
    fn put(&self, name: &str, content: &mut dyn Read) -> io::Result<()> {
        let (path, first) = (self.path(name), read_part(content, PART_BYTES)?);
        if (first.len() as u64) < PART_BYTES {
            return self.call(|it| async move { it.put(&path, first.into()).await.map(drop) });
        }
        let mut upload = self.call(|it| async move { it.put_multipart(&path).await })?;
        let sent = self.put_parts(&mut *upload, first, content);
        let is_whole = sent.is_ok();
        let ended = self.call(|_| async move {
            if is_whole { upload.complete().await.map(drop) } else { upload.abort().await }
        });
        sent.and(ended)
    }

    fn get(&self, name: &str) -> io::Result<Option<Box<dyn Read>>> {
        let path = self.path(name);
        let found = self.call(|it| async move {
            match it.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                other => other.map(Some),
            }
        })?;
        let download = |found: object_store::GetResult| Download {
            runtime: self.handle.clone(),
            pieces: Some(found.into_stream().map_ok(Vec::from).fuse().boxed()),
            piece: Cursor::default(),
        };
        Ok(found.map(|found| Box::new(download(found)) as _))
    }

    fn delete(&self, names: &[String]) -> io::Result<()> {
        let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
        self.call(|it| async move {
            let mut outcomes = it.delete_stream(stream::iter(paths).boxed());
            while let Some(outcome) = outcomes.next().await {
                if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                    outcome?;
                }
            }
            Ok(())
        })
    }

    fn direct_url(&self, name: &str) -> io::Result<Option<String>> {
        let path = self.path(name);
        let sign = || self.call(|it| async move { it.signed_url(Method::GET, &path, URL_LIFE).await });
        Ok(self.direct_downloads.then(sign).transpose()?.map(String::from))
    }
}

struct Download {
    runtime: Handle,
    /// `None` after a failure.
    pieces: Option<stream::BoxStream<'static, object_store::Result<Vec<u8>>>>,
    piece: Cursor<Vec<u8>>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let mut pieces = self.pieces.take().ok_or_else(|| io::Error::other("the download broke off"))?;
            let (piece, pieces) = start(&self.runtime, async { Ok((pieces.try_next().await?, pieces)) })()?;
            self.pieces = Some(pieces);
            let Some(piece) = piece else { return Ok(0) };
            self.piece = Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}
