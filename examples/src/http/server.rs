//! Connections: their number, their patience and their end.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::serve::Listener;
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::problem::Problem;
use crate::{Backend, Ledger};

/// Connections past the limit that are told so. Further ones wait in the listener's backlog.
const TURNED_AWAY_AT_ONCE: usize = 64;

/// Holds the longest account name, percent-encoded, with the headers of any proxy.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What clients may take of a server.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections. One more is answered 503.
    pub max_connections: usize,
    /// How long a client may take to send a request's head or its body, or to take an answer. An
    /// idle connection is closed after this time too.
    pub client_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_connections: 16_384, client_timeout: super::CLIENT_TIMEOUT }
    }
}

/// Serves `ledger` over HTTP/1.1 until `stop` is cancelled, then answers the requests under way
/// and returns.
pub async fn serve<St: Backend>(
    mut listener: TcpListener,
    ledger: Ledger<St>,
    limits: Limits,
    stop: CancellationToken,
) {
    let router = super::routes(ledger, limits.client_timeout)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such path"));
    let turn_away = Router::new().fallback(async || {
        ([("connection", "close")], Problem::unavailable("the server has too many connections"))
    });
    let served = Arc::new(Semaphore::new(limits.max_connections));
    let open = Arc::new(Semaphore::new(limits.max_connections + TURNED_AWAY_AT_ONCE));
    let connections = TaskTracker::new();
    stop.run_until_cancelled(async {
        while let Ok(socket) = open.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            let place = served.clone().try_acquire_owned();
            let router = if place.is_ok() { router.clone() } else { turn_away.clone() };
            let stop = stop.child_token();
            connections.spawn(async move {
                let _held = (socket, place);
                converse(stream, router, limits.client_timeout, stop).await;
            });
        }
    })
    .await;
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn converse(stream: TcpStream, router: Router, patience: Duration, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let turns = &Turns::default();
    let service = service_fn(move |request| {
        turns.pass();
        router.clone().call(request).inspect(move |_| turns.pass())
    });
    let mut builder = http1::Builder::new();
    // A client that closes its half after sending, as `nc` does, still gets its answer.
    builder.max_buf_size(MAX_HEAD_BYTES).half_close(true).header_read_timeout(None);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let mut stalled = pin!(turns.client_stalls(patience));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = &mut stalled => return,
        () = stop.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    // Hyper would wait for the rest of a first request's head, though not of a later one's.
    if !turns.have_begun() {
        return;
    }
    tokio::select! {
        biased;
        _ = connection => {}
        () = stalled => {}
    }
}

/// Counts how often the turn passed between client and server: it is the client's while even.
///
/// One slow timer a connection then catches a dribbled head, an idle connection and an answer that
/// is not read, and costs a request nothing.
#[derive(Default)]
struct Turns(AtomicU64);

impl Turns {
    fn pass(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn have_begun(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    async fn client_stalls(&self, patience: Duration) {
        const LOOKS: u32 = 4;
        let (mut turn, mut unchanged) = (0, 0);
        while unchanged < LOOKS {
            tokio::time::sleep(patience / LOOKS).await;
            let now = self.0.load(Relaxed);
            unchanged = if now == turn && now.is_multiple_of(2) { unchanged + 1 } else { 0 };
            turn = now;
        }
    }
}
