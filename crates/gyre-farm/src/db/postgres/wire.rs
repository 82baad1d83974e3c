//! A connection that has logged in. It blocks, so the farm needs no runtime.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use gyre_api::{Error, ErrorKind, Result};
use postgres_protocol::authentication::{self, sasl};
use postgres_protocol::message::backend::{ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use rustls_platform_verifier::BuilderVerifierExt;

use super::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a peer that has vanished goes unnoticed, roughly.
const DEAD_AFTER: Duration = Duration::from_secs(20);
const READ_BYTES: usize = 64 << 10;

/// The planner's settings keep it to the indexes that the queries were written for, also while a table that was
/// empty when last analysed is filling up. The timeouts free the rows that a frozen or vanished server holds.
const SETTINGS: &str = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET enable_mergejoin = off; SET enable_material = off;
    SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '120s'";

pub(super) struct Connector {
    pub address: Address,
    tls: Option<Arc<ClientConfig>>,
}

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(super) struct Wire {
    stream: Box<dyn Stream>,
    /// Messages for the next [`Self::send`].
    pub output: BytesMut,
    input: BytesMut,
    scratch: Box<[u8]>,
}

/// An error that the server sent.
#[derive(Debug, Default)]
pub(super) struct Refusal {
    /// Its SQLSTATE.
    pub code: String,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    fn read(body: &ErrorResponseBody) -> io::Result<Self> {
        let (mut refusal, mut fields) = (Self::default(), body.fields());
        while let Some(field) = fields.next()? {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => refusal.code = text,
                b'M' => refusal.message = text,
                _ => {}
            }
        }
        Ok(refusal)
    }

    pub fn within(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

fn tls_config(address: &Address) -> std::result::Result<ClientConfig, Box<dyn std::error::Error>> {
    let builder = ClientConfig::builder_with_provider(gyre_api::client::cryptography())
        .with_safe_default_protocol_versions()?;
    let Some(path) = &address.root_certificates else {
        return Ok(builder.with_platform_verifier()?.with_no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    let unreadable = |error| format!("{}: {error}", path.display());
    for certificate in CertificateDer::pem_file_iter(path).map_err(unreadable)? {
        roots.add(certificate.map_err(unreadable)?)?;
    }
    if roots.is_empty() {
        return Err(format!("{} holds no PEM certificate", path.display()).into());
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

impl Connector {
    pub fn new(address: Address) -> Result<Self> {
        let tls = address.tls.then(|| tls_config(&address).map(Arc::new)).transpose();
        let unusable =
            |error| ErrorKind::Invalid.because(format!("cannot set up TLS to the database: {error}"));
        Ok(Self { tls: tls.map_err(unusable)?, address })
    }

    pub fn failure(&self, cause: &io::Error) -> Error {
        // The class of "program limit exceeded", such as a name too long for an index. Repeating cannot help.
        let is_limit = Refusal::within(cause).is_some_and(|refusal| refusal.code.starts_with("54"));
        let kind = if is_limit { ErrorKind::Invalid } else { ErrorKind::Unavailable };
        kind.because(format!("the database {:?} failed: {cause}", self.address))
    }

    /// `patience` limits each wait for a message.
    pub fn connect(&self, patience: Option<Duration>) -> io::Result<Wire> {
        let socket = self.dial()?;
        let mut wire = Wire {
            stream: Box::new(socket.try_clone()?),
            output: BytesMut::new(),
            input: BytesMut::new(),
            scratch: vec![0; READ_BYTES].into(),
        };
        if let Some(config) = &self.tls {
            frontend::ssl_request(&mut wire.output);
            wire.send()?;
            let mut answer = [0];
            wire.stream.read_exact(&mut answer)?;
            if answer != *b"S" {
                return Err(io::Error::other("it offers no TLS; to do without, add ?sslmode=disable"));
            }
            let name = ServerName::try_from(self.address.host.clone()).map_err(io::Error::other)?;
            let mut tls = ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
            tls.complete_io(&mut &socket).map_err(|error| {
                io::Error::other(format!("{error}; ?sslrootcert=FILE names a private authority"))
            })?;
            wire.stream = Box::new(StreamOwned::new(tls, socket.try_clone()?));
        }
        wire.log_in(&self.address)?;
        wire.command(&format!("{SETTINGS}; SET search_path = \"{}\"", self.address.schema))?;
        socket.set_read_timeout(patience)?;
        Ok(wire)
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("its name has no address"));
        for address in (&*self.address.host, self.address.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = outcome?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        let options = socket2::SockRef::from(&socket);
        options.set_tcp_keepalive(
            &socket2::TcpKeepalive::new().with_time(DEAD_AFTER / 2).with_interval(DEAD_AFTER / 20),
        )?;
        #[cfg(target_os = "linux")]
        options.set_tcp_user_timeout(Some(DEAD_AFTER))?;
        Ok(socket)
    }
}

impl Wire {
    pub fn send(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        self.stream.flush()
    }

    /// An error that the server sends is returned as a [`Refusal`].
    pub fn receive(&mut self) -> io::Result<Message> {
        loop {
            match Message::parse(&mut self.input)? {
                Some(Message::ErrorResponse(body)) => return Err(io::Error::other(Refusal::read(&body)?)),
                Some(message) => return Ok(message),
                None => match self.stream.read(&mut self.scratch) {
                    Ok(0) => return Err(io::Error::other("it closed the connection")),
                    Ok(length) => self.input.extend_from_slice(&self.scratch[..length]),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                },
            }
        }
    }

    /// Runs statements that have no parameters, and waits for their end.
    pub fn command(&mut self, sql: &str) -> io::Result<()> {
        frontend::query(sql, &mut self.output)?;
        self.send()?;
        while !matches!(self.receive()?, Message::ReadyForQuery(_)) {}
        Ok(())
    }

    fn log_in(&mut self, address: &Address) -> io::Result<()> {
        let Address { user, database, .. } = address;
        let password = || {
            let missing = || io::Error::other("it asks for a password: put one in the URL or in PGPASSWORD");
            address.password.as_deref().map(str::as_bytes).ok_or_else(missing)
        };
        let parameters = [
            ("user", &**user),
            ("database", database),
            ("application_name", "gyre"),
            ("client_encoding", "UTF8"),
        ];
        frontend::startup_message(parameters, &mut self.output)?;
        let mut scram: Option<sasl::ScramSha256> = None;
        loop {
            self.send()?;
            let message = self.receive()?;
            let output = &mut self.output;
            match (message, &mut scram) {
                (Message::AuthenticationCleartextPassword, None) => {
                    frontend::password_message(password()?, output)?;
                }
                (Message::AuthenticationMd5Password(body), None) => {
                    let hash = authentication::md5_hash(user.as_bytes(), password()?, body.salt());
                    frontend::password_message(hash.as_bytes(), output)?;
                }
                (Message::AuthenticationSasl(_), None) => {
                    let begun = sasl::ScramSha256::new(password()?, sasl::ChannelBinding::unsupported());
                    frontend::sasl_initial_response(
                        sasl::SCRAM_SHA_256,
                        scram.insert(begun).message(),
                        output,
                    )?;
                }
                (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                    scram.update(body.data())?;
                    frontend::sasl_response(scram.message(), output)?;
                }
                (Message::AuthenticationSaslFinal(body), Some(exchange)) => {
                    exchange.finish(body.data())?;
                    scram = None;
                }
                (Message::ReadyForQuery(_), None) => return Ok(()),
                (
                    Message::AuthenticationOk
                    | Message::BackendKeyData(_)
                    | Message::NoticeResponse(_)
                    | Message::ParameterStatus(_),
                    None,
                ) => {}
                _ => return Err(io::Error::other("it asks for a way to log in other than by password")),
            }
        }
    }
}
