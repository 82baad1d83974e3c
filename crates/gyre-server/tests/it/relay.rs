//! A network between client and server that cuts one connection.

use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const MAX_CONNECTIONS: usize = 50;

/// Cuts the first connection that carries `bytes` in one direction. Returns its URL, and whether it has cut.
pub fn cutting_after(server: SocketAddr, bytes: u64) -> (String, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, has_cut) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<AtomicBool>::default());
    let result = (url, has_cut.clone());
    std::thread::spawn(move || {
        for client in listener.incoming().take(MAX_CONNECTIONS) {
            let ends = [client.unwrap(), TcpStream::connect(server).unwrap()];
            for side in 0..2 {
                let (mut from, mut to) =
                    (ends[side].try_clone().unwrap(), ends[1 - side].try_clone().unwrap());
                let has_cut = has_cut.clone();
                std::thread::spawn(move || {
                    let is_full =
                        io::copy(&mut from.by_ref().take(bytes), &mut to).is_ok_and(|it| it == bytes);
                    if is_full && has_cut.swap(true, SeqCst) {
                        let _ = io::copy(&mut from, &mut to);
                    }
                    // The sender learns of the cut only once the receiver has taken all that arrived.
                    let _ = to.shutdown(Shutdown::Write);
                });
            }
        }
    });
    result
}
