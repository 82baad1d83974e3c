//! TCP for ureq, with two things that its own lacks: a small request leaves in one write, and the kernel probes a
//! quiet connection, so that a call which is held open fails within seconds of losing its peer.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use ureq::Error;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    RustlsConnector, Transport,
};

const PROBE_AFTER: Duration = Duration::from_secs(3);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBES: u32 = 5;
/// Output below this size waits for more, or for the first read.
const GATHER_BYTES: usize = 32 << 10;

pub(super) fn agent(config: Config) -> ureq::Agent {
    let connector =
        ().chain(ConnectProxyConnector::default()).chain(Dialer).chain(RustlsConnector::default());
    ureq::Agent::with_parts(config, connector, ResolveWhenDialing)
}

/// ureq resolves the host for every request, even one that will reuse a connection.
#[derive(Debug)]
struct ResolveWhenDialing;

impl Resolver for ResolveWhenDialing {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
struct Dialer;

impl<In: Transport> Connector<In> for Dialer {
    type Out = Either<In, Socket>;

    fn connect(&self, details: &ConnectionDetails, proxied: Option<In>) -> Result<Option<Self::Out>, Error> {
        if let Some(transport) = proxied {
            return Ok(Some(Either::A(transport)));
        }
        let addresses = DefaultResolver::default().resolve(details.uri, details.config, details.timeout)?;
        let each = limit(details.timeout).unwrap_or(Duration::MAX) / addresses.len().min(2) as u32;
        let mut failure = Error::HostNotFound;
        for address in addresses.iter() {
            match TcpStream::connect_timeout(address, each) {
                Ok(stream) => return Ok(Some(Either::B(Socket::new(stream, details.config)?))),
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    }
}

fn limit(timeout: NextTimeout) -> Option<Duration> {
    timeout.not_zero().map(|after| *after)
}

/// A socket reports its timeout as "would block", which tells a user nothing.
fn explain(error: io::Error, timeout: NextTimeout) -> Error {
    if error.kind() == io::ErrorKind::WouldBlock { Error::Timeout(timeout.reason) } else { error.into() }
}

#[derive(Debug)]
struct Socket {
    stream: TcpStream,
    buffers: LazyBuffers,
    gathered: Vec<u8>,
}

impl Socket {
    fn new(stream: TcpStream, config: &Config) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(config.timeout_per_write())?;
        let socket = SockRef::from(&stream);
        let probes =
            TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(PROBE_INTERVAL).with_retries(PROBES);
        socket.set_tcp_keepalive(&probes)?;
        // No probe is sent while data waits to be acknowledged.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(PROBE_AFTER + PROBE_INTERVAL * PROBES))?;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Self { stream, buffers, gathered: Vec::new() })
    }

    fn send_gathered(&mut self) -> io::Result<()> {
        let sent = self.stream.write_all(&self.gathered);
        self.gathered.clear();
        sent
    }
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let output = &self.buffers.output()[..amount];
        let sent = if self.gathered.is_empty() && amount >= GATHER_BYTES {
            self.stream.write_all(output)
        } else {
            self.gathered.extend_from_slice(output);
            if self.gathered.len() >= GATHER_BYTES { self.send_gathered() } else { Ok(()) }
        };
        sent.map_err(|error| explain(error, timeout.for_write()))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.send_gathered().map_err(|error| explain(error, timeout.for_write()))?;
        let timeout = timeout.for_read();
        self.stream.set_read_timeout(limit(timeout))?;
        let amount = loop {
            match self.stream.read(self.buffers.input_append_buf()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => break read.map_err(|error| explain(error, timeout))?,
            }
        };
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        let peeked = self.stream.set_nonblocking(true).and_then(|()| self.stream.peek(&mut [0]));
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && self.stream.set_nonblocking(false).is_ok()
    }
}
