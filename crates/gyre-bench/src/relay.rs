//! Counts the bytes that pass to and from a server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::Result;

/// Listens until the benchmark ends.
pub struct Relay {
    pub url: String,
    bytes: Arc<AtomicU64>,
}

impl Relay {
    pub fn to(url: &str) -> Result<Self> {
        let server: SocketAddr = url.trim_start_matches("http://").parse()?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let relay = Self { url: format!("http://{}", listener.local_addr()?), bytes: Arc::default() };
        let bytes = relay.bytes.clone();
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (near, far) = (listener.accept()?.0, TcpStream::connect(server)?);
                for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                    let bytes = bytes.clone();
                    thread::spawn(move || pump(from, to, &bytes));
                }
            }
        });
        Ok(relay)
    }

    /// In both directions, since the last call.
    pub fn take_bytes(&self) -> f64 {
        self.bytes.swap(0, Ordering::Relaxed) as f64
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, bytes: &AtomicU64) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        bytes.fetch_add(count as u64, Ordering::Relaxed);
        to.write_all(&buffer[..count])?;
    }
    to.shutdown(Shutdown::Write)
}
