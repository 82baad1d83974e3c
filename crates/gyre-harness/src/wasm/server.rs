//! The web server: the app's files, the console socket and the upload of results.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio_rustls::TlsAcceptor;
use tower_http::cors::CorsLayer;
use tower_http::services::ServeDir;

use super::proxy::{self, Upstream};
use crate::exit::{Context, Result, bail};
use crate::options::{Args, Kind, OUTPUT, Opt, opt};
use crate::process::{Child, MAX_LINE_BYTES};
use crate::{files, results};

const HTTP_VARIABLES: Opt =
    opt("set-web-server-http-env", Kind::Text, "Variables that tell the app the address");
const HTTPS_VARIABLES: Opt = opt("set-web-server-https-env", Kind::Text, "The same, for the HTTPS address");
const HTTPS: Opt =
    opt("web-server-use-https", Kind::Switch, "Also serve HTTPS, with a self-signed certificate");
const CORS: Opt = opt("web-server-use-cors", Kind::Switch, "Allow requests from any origin");
const ISOLATION: Opt = opt("web-server-use-cop", Kind::Switch, "Send the headers of cross-origin isolation");
const DEFAULT_FILES: Opt = opt("web-server-use-default-files", Kind::Switch, "Serve index.html for a folder");
pub const OPTIONS: &[Opt] =
    &[proxy::MIDDLEWARE, HTTP_VARIABLES, HTTPS_VARIABLES, HTTPS, CORS, ISOLATION, DEFAULT_FILES];

const WATCHER_TAG: &[u8] = b"<script src=\"/_xharness/watcher.js\"></script>";

/// What a page does, in the order in which the server learns of it.
pub enum Event {
    Requested,
    Line(String),
    WatcherOpened,
    WatcherClosed,
    /// The number in the element `#tests_done`.
    Done(i32),
    UploadBegan,
    UploadEnded(Result),
}

/// Bounded, so that a page that writes faster than the log is held back.
pub type Events = std::sync::mpsc::SyncSender<Event>;

pub struct Server {
    pub http: SocketAddr,
    pub https: Option<SocketAddr>,
    _runtime: Runtime,
    _middleware: Vec<Child>,
}

struct Site {
    files: ServeDir,
    upstreams: Vec<Upstream>,
    results: Option<PathBuf>,
    events: Option<Events>,
}

impl Site {
    fn tell(&self, event: Event) {
        // The receiver goes when the run is over.
        self.events.as_ref().map(|events| events.send(event));
    }
}

/// Whether a command that serves no page needs a server all the same.
pub fn is_wanted(args: &Args) -> bool {
    args.has(proxy::MIDDLEWARE)
}

impl Server {
    pub fn start(args: &Args, root: &Path, events: Option<Events>) -> Result<Self> {
        if !root.is_dir() {
            bail!(INVALID_ARGUMENTS, "The app's folder {} does not exist", root.display());
        }
        let (upstreams, middleware) = proxy::start(args)?;
        let files = ServeDir::new(root).append_index_html_on_directories(args.has(DEFAULT_FILES));
        let results = args.path(OUTPUT).map(|folder| folder.join(results::FILE_NAME));
        let router = router(args, Site { files, upstreams, results, events });
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build();
        let runtime = runtime.cannot("start the web server")?;
        let listen = |tls| -> Result<SocketAddr> {
            let listener =
                runtime.block_on(TcpListener::bind("127.0.0.1:0")).cannot("listen on 127.0.0.1")?;
            let address = listener.local_addr().cannot("listen on 127.0.0.1")?;
            runtime.spawn(accept(listener, tls, router.clone()));
            Ok(address)
        };
        let http = listen(None)?;
        let https = args.has(HTTPS).then(|| listen(Some(self_signed()?))).transpose()?;
        Ok(Self { http, https, _runtime: runtime, _middleware: middleware })
    }

    /// `NAME=HOST:PORT` for each variable that is to hold an address.
    pub fn variables(&self, args: &Args) -> Vec<String> {
        let mut variables = Vec::new();
        for (option, address) in [(HTTP_VARIABLES, Some(self.http)), (HTTPS_VARIABLES, self.https)] {
            let names = args.text(option).unwrap_or_default().split(',').map(str::trim);
            let names = names.filter(|name| !name.is_empty());
            variables.extend(names.filter_map(|name| Some(format!("{name}={}", address?))));
        }
        variables
    }
}

fn router(args: &Args, site: Site) -> Router {
    let mut router = Router::new().route("/test-results", post(receive_results)).fallback(serve_file);
    if site.events.is_some() {
        let script = ([(header::CONTENT_TYPE, "text/javascript")], include_str!("watcher.js"));
        router = router
            .route("/console", any(|site, socket| open_socket(site, socket, false)))
            .route("/_xharness/watcher", any(|site, socket| open_socket(site, socket, true)))
            .route("/_xharness/watcher.js", get(script));
    }
    if args.has(CORS) {
        router = router.layer(CorsLayer::permissive());
    }
    if args.has(ISOLATION) {
        let headers =
            [("cross-origin-opener-policy", "same-origin"), ("cross-origin-embedder-policy", "require-corp")];
        router = router.layer(map_response(move |response: Response| async move { (headers, response) }));
    }
    router.with_state(Arc::new(site))
}

fn self_signed() -> Result<TlsAcceptor> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()]);
    let made = made.cannot("make a certificate")?;
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(vec![made.cert.into()], key.into()));
    Ok(Arc::new(config.cannot("set up HTTPS")?).into())
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let _ = stream.set_nodelay(true);
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, router).await,
                Some(tls) => match tls.accept(stream).await {
                    Ok(stream) => converse(stream, router).await,
                    Err(cause) => debug!("An HTTPS connection failed: {cause}"),
                },
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, router: Router) {
    let http = hyper::server::conn::http1::Builder::new();
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if let Err(cause) = connection.with_upgrades().await {
        debug!("A connection to the web server failed: {cause}");
    }
}

async fn serve_file(State(site): State<Arc<Site>>, request: Request) -> Response {
    site.tell(Event::Requested);
    let (head, body) = request.into_parts();
    let mut response =
        match site.files.clone().try_call(Request::from_parts(head.clone(), Body::empty())).await {
            Ok(response) => response.map(Body::new),
            Err(cause) => return (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()).into_response(),
        };
    let path = head.uri.path();
    if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
        if let Some(upstream) = site.upstreams.iter().find(|upstream| upstream.serves(path)) {
            return upstream.forward(Request::from_parts(head, body)).await;
        }
        debug!("The web server has nothing for {} {path}", head.method);
        return response;
    }
    let forced_type = match path.rsplit('.').next() {
        Some("mjs" | "cjs") => Some("text/javascript"),
        Some("dll" | "pdb" | "dat" | "blat" | "webcil") => Some("application/octet-stream"),
        _ => None,
    };
    if let Some(forced_type) = forced_type {
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(forced_type));
    }
    let is_html = |value: Option<&HeaderValue>| value.is_some_and(|v| v.as_bytes().starts_with(b"text/html"));
    let is_page =
        is_html(head.headers.get(header::ACCEPT)) && is_html(response.headers().get(header::CONTENT_TYPE));
    if site.events.is_some() && is_page && response.status() == StatusCode::OK {
        return with_watcher(response).await;
    }
    response
}

/// Adds the watcher script to a page, after the doctype, since anything before that means quirks mode.
async fn with_watcher(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let Ok(page) = to_bytes(body, usize::MAX).await else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let mut text = Vec::new();
    let mut decoder =
        encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&*page);
    if std::io::copy(&mut decoder, &mut text).is_ok_and(|length| length != page.len() as u64) {
        head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    }
    let doctype = text.windows(9).position(|word| word.eq_ignore_ascii_case(b"<!doctype"));
    let at = doctype.and_then(|start| Some(start + memchr::memchr(b'>', &text[start..])? + 1)).unwrap_or(0);
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, [&text[..at], WATCHER_TAG, &text[at..]].concat().into())
}

async fn receive_results(State(site): State<Arc<Site>>, body: Body) -> StatusCode {
    let Some(path) = &site.results else { return StatusCode::NOT_FOUND };
    site.tell(Event::UploadBegan);
    let bytes = to_bytes(body, MAX_LINE_BYTES).await.cannot("receive the results");
    let saved = bytes.and_then(|bytes| files::write(path, bytes));
    let status = if saved.is_ok() { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
    site.tell(Event::UploadEnded(saved));
    status
}

async fn open_socket(State(site): State<Arc<Site>>, socket: WebSocketUpgrade, is_watcher: bool) -> Response {
    let socket = socket.max_message_size(MAX_LINE_BYTES).max_frame_size(MAX_LINE_BYTES);
    socket.read_buffer_size(16 << 10).on_upgrade(move |socket| async move {
        if is_watcher {
            site.tell(Event::WatcherOpened);
        }
        read_socket(&site, socket, is_watcher).await;
        if is_watcher {
            site.tell(Event::WatcherClosed);
        }
    })
}

async fn read_socket(site: &Site, mut socket: WebSocket, is_watcher: bool) {
    while let Some(Ok(message)) = socket.recv().await {
        if matches!(message, Message::Text(_) | Message::Binary(_)) {
            let line = String::from_utf8_lossy(&message.into_data()).into_owned();
            // The watcher sends JSON objects for the console, so a bare number can be nothing else.
            site.tell(line.parse().ok().filter(|_| is_watcher).map_or(Event::Line(line), Event::Done));
        }
    }
}
