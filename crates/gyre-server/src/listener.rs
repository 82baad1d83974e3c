//! Accepting connections, and closing them gracefully.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use gyre_api::{ErrorKind, Result};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::routes;

/// A whole fleet comes back at once after a restart.
const BACKLOG: i32 = 4096;
/// Also the most that a request's headers may hold.
const BUFFER_BYTES: usize = 256 << 10;
/// For calls that have begun. A transfer that takes longer is resumed by its client.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) fn bind(listen: &str) -> Result<std::net::TcpListener> {
    let open = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // On Windows this would let another program take the port.
        socket.set_reuse_address(cfg!(unix))?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        socket.set_nonblocking(true).map(|()| socket.into())
    };
    let address = listen.trim().to_socket_addrs().and_then(|addresses| {
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::ErrorKind::NotFound.into())
    });
    let address = address
        .map_err(|error| ErrorKind::Invalid.because(format!("`{listen}` is not a HOST:PORT: {error}")))?;
    open(address)
        .map_err(|error: io::Error| ErrorKind::Invalid.because(format!("cannot listen on {listen}: {error}")))
}

pub(crate) async fn run(
    listener: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    app: Arc<App>,
) -> io::Result<()> {
    allow_many_files();
    let listener = TcpListener::from_std(listener)?;
    let router = routes::router(&app, tls.is_some());
    let room = Arc::new(Semaphore::new(app.limits.connections as usize));
    while let Some(accepted) = app.shutdown.run_until_cancelled(listener.accept()).await {
        match (accepted, room.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(permit)) => {
                let (tls, router, app) = (tls.clone(), router.clone(), app.clone());
                tokio::spawn(async move {
                    if let Err(error) = connect(stream, tls, router, &app).await {
                        tracing::debug!(%error, "a connection failed");
                    }
                    drop(permit);
                });
            }
            (Ok(_), Err(_)) => app.stats.count_refused_connection(),
            (Err(error), _) => {
                tracing::error!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(SHUTDOWN_GRACE, room.acquire_many(app.limits.connections)).await;
    Ok(())
}

/// The usual soft limit of 1,024 is too low for a fleet.
fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
            tracing::debug!(%error, "cannot raise the limit on open files");
        }
    }
}

async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, app: &App) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // A peer that has vanished, or that takes nothing more of a download, must not keep its place.
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(5)).with_interval(Duration::from_secs(2));
    SockRef::from(&stream).set_tcp_keepalive(&probes)?;
    #[cfg(target_os = "linux")]
    SockRef::from(&stream).set_tcp_user_timeout(Some(2 * app.limits.header_time()))?;
    match tls {
        None => converse(stream, router, app).await,
        Some(tls) => {
            // Boxed, or every connection would be as large as one with TLS.
            let handshake = Box::pin(timeout(app.limits.header_time(), tls.accept(stream)));
            converse(Box::new(handshake.await??), router, app).await
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, app: &App) -> io::Result<()> {
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(app.limits.header_time())
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    if let Some(ended) = app.shutdown.run_until_cancelled(connection.as_mut()).await {
        return ended.map_err(io::Error::other);
    }
    connection.as_mut().graceful_shutdown();
    connection.await.map_err(io::Error::other)
}
