//! A relay to a server on this host that breaks connections on request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

/// Relays unencrypted PostgreSQL connections until dropped.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    faults: Arc<Faults>,
}

#[derive(Debug, Default)]
struct Faults {
    /// A client is cut off after sending a transaction with this text.
    marker: &'static str,
    cuts_due: AtomicUsize,
    accepted: AtomicUsize,
    /// Connections numbered below this swallow everything.
    silenced_below: AtomicUsize,
    stopped: AtomicBool,
}

impl Proxy {
    /// Relays to a loopback port. Only transactions whose text holds `marker` are ever cut.
    pub fn start(server_port: u16, marker: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let port = listener.local_addr().expect("a bound socket").port();
        let faults = Arc::new(Faults { marker, ..Faults::default() });
        let shared = Arc::clone(&faults);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst))
            {
                let (faults, number) = (Arc::clone(&shared), shared.accepted.fetch_add(1, SeqCst));
                thread::spawn(move || faults.relay(number, &client, server_port));
            }
        });
        Self { port, faults }
    }

    /// The port that clients connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Lets one more marked transaction reach the server whole, and cuts its client off unanswered.
    pub fn cut_after_next_commit(&self) {
        self.faults.cuts_due.fetch_add(1, SeqCst);
    }

    /// How many cuts still wait for a commit.
    pub fn cuts_due(&self) -> usize {
        self.faults.cuts_due.load(SeqCst)
    }

    /// From now on the open connections deliver nothing, not even their closing. New ones work.
    pub fn black_hole(&self) {
        self.faults.silenced_below.store(self.faults.accepted.load(SeqCst), SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.faults.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Faults {
    fn relay(&self, number: usize, client: &TcpStream, server_port: u16) -> io::Result<()> {
        let server = &TcpStream::connect(("127.0.0.1", server_port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let is_silenced = || number < self.silenced_below.load(SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| copy(server, client, is_silenced, |_| {}));
            let (mut recent, mut is_marked) = (Vec::new(), false);
            copy(client, server, is_silenced, |bytes| {
                // With the end of the last read, which may have split a word.
                recent.drain(..recent.len().saturating_sub(self.marker.len().max(7) - 1));
                recent.extend_from_slice(bytes);
                let text = String::from_utf8_lossy(&recent);
                is_marked |= text.contains(self.marker);
                if text.ends_with("COMMIT\0") && std::mem::take(&mut is_marked) && self.take_cut() {
                    let _ = client.shutdown(Shutdown::Both);
                }
            });
        });
        Ok(())
    }

    fn take_cut(&self) -> bool {
        self.cuts_due.try_update(SeqCst, SeqCst, |due| due.checked_sub(1)).is_ok()
    }
}

fn copy(
    mut from: &TcpStream,
    mut to: &TcpStream,
    is_silenced: impl Fn() -> bool,
    mut inspect: impl FnMut(&[u8]),
) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !is_silenced() {
            inspect(&buffer[..count]);
            // Reading goes on, so that a server can finish what its vanished client sent.
            let _ = to.write_all(&buffer[..count]);
        }
    }
    if !is_silenced() {
        let _ = to.shutdown(Shutdown::Write);
    }
}
