//! Middleware as an outside server, which gets the requests that no file answers.

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::exit::{Result, bail};
use crate::options::{Args, Kind, Opt, opt};
use crate::process::{self, Call, Child};

pub const MIDDLEWARE: Opt = opt(
    "web-server-middleware",
    Kind::Text,
    "Who answers what no file does: http://HOST:PORT[/PREFIX], or a program that listens on $PORT",
);

pub struct Upstream {
    address: String,
    prefix: String,
}

pub fn start(args: &Args) -> Result<(Vec<Upstream>, Vec<Child>)> {
    let (mut upstreams, mut children) = (Vec::new(), Vec::new());
    for value in args.all(MIDDLEWARE) {
        let url = value.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("http"));
        if let Some(url) = url {
            let address = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(80));
            upstreams.push(Upstream { address, prefix: url.path().into() });
        } else if let Some(program) = process::locate(&[value]).filter(|_| !value.ends_with(".dll")) {
            let port = process::free_port()?;
            children.push(process::start_server(Call::new(program).env("PORT", port.to_string()), port)?);
            upstreams.push(Upstream { address: format!("127.0.0.1:{port}"), prefix: "/".into() });
        } else {
            bail!(
                INVALID_ARGUMENTS,
                "The middleware '{value}' is neither an http:// address nor a program. A .NET assembly cannot \
                 be loaded: host it in a program that listens on $PORT, and name that program"
            );
        }
    }
    Ok((upstreams, children))
}

impl Upstream {
    pub fn serves(&self, path: &str) -> bool {
        path.starts_with(&self.prefix)
    }

    pub async fn forward(&self, request: Request) -> Response {
        self.exchange(request).await.unwrap_or_else(|cause| {
            let message = format!("The middleware at {} did not answer: {cause}", self.address);
            warning!("{message}");
            (StatusCode::BAD_GATEWAY, message).into_response()
        })
    }

    async fn exchange(&self, mut request: Request) -> std::result::Result<Response, axum::BoxError> {
        let stream = TcpStream::connect(&self.address).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        let near = hyper::upgrade::on(&mut request);
        let mut response = sender.send_request(request).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let far = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                if let (Ok(near), Ok(far)) = (near.await, far.await) {
                    let _ =
                        tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far)).await;
                }
            });
        }
        Ok(response.map(Body::new))
    }
}
