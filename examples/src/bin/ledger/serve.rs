//! `ledger serve`.

use std::io;
use std::net::SocketAddr;

use anyhow::{Context, bail};
use ledger::{Ledger, Limits, Settings};
use tokio::net::{TcpSocket, lookup_host};
use tokio_util::sync::CancellationToken;

use crate::cli::Serve;
use crate::signal::stop_requested;
use crate::store::{IfMissing, Managed, Opened};

/// Descriptors that clients may not take, since a store that cannot open a file stops.
const FILES_FOR_THE_STORE: u64 = 2048;

/// Takes a burst of new connections without making any wait for a retransmission.
pub(crate) const BACKLOG: u32 = 4096;

pub(crate) async fn run(options: Serve) -> anyhow::Result<()> {
    let (settings, limits) = (options.settings()?, within_file_limit(options.limits())?);
    // Bound first, so that a bad address leaves no store behind. Until it listens, clients are
    // refused rather than kept waiting.
    let socket = bind(&options.listen).await?;
    match options.location.open(options.budgets(), IfMissing::Create).await? {
        Opened::Embedded(store) => serve(store, socket, &options, settings, limits).await,
        #[cfg(feature = "postgres")]
        Opened::Postgres(store) => serve(store, socket, &options, settings, limits).await,
    }
}

async fn serve(
    store: impl Managed,
    socket: TcpSocket,
    options: &Serve,
    settings: Settings,
    limits: Limits,
) -> anyhow::Result<()> {
    let listener =
        socket.listen(BACKLOG).with_context(|| format!("cannot listen on {}", options.listen))?;
    let ledger = Ledger::with_settings(store, settings).map_err(anyhow::Error::from_boxed)?;
    let stop = CancellationToken::new();
    let signal = stop_requested()?;

    #[cfg(unix)]
    match options.location.data.as_deref().map(crate::control::Socket::bind) {
        Some(Ok(socket)) => {
            tokio::spawn(stop.clone().run_until_cancelled_owned(socket.serve(ledger.clone())));
        }
        Some(Err(error)) => {
            tracing::warn!(%error, "no control socket: stop the server to back up or verify");
        }
        None => {}
    }

    let address = listener.local_addr()?;
    if address.ip().is_loopback() {
        tracing::info!(%address, "serving, without authentication");
    } else {
        tracing::warn!(%address, "serving beyond this machine, without authentication");
    }
    let serving = tokio::spawn(ledger::serve(listener, ledger.clone(), limits, stop.clone()));
    crate::say(format_args!("listening on {address}"));

    signal.await;
    let second_signal = stop_requested()?;
    tracing::info!("draining");
    stop.cancel();
    let drained = async {
        serving.await?;
        ledger.drain().await;
        ledger.store().shut().await
    };
    tokio::select! {
        drained = drained => drained.inspect(|()| tracing::info!("stopped")),
        () = second_signal => bail!("interrupted while draining; nothing acknowledged is lost"),
    }
}

pub(crate) async fn bind(address: &str) -> anyhow::Result<TcpSocket> {
    let bind = async {
        let address = lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // On Windows this would let another process take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address).map(|()| socket)
    };
    bind.await.with_context(|| format!("cannot listen on {address}"))
}

fn within_file_limit(mut limits: Limits) -> io::Result<Limits> {
    let files = rlimit::increase_nofile_limit(u64::MAX)?;
    let for_clients = files - FILES_FOR_THE_STORE.min(files / 2);
    if for_clients < limits.max_connections as u64 {
        limits.max_connections = for_clients as usize;
        tracing::warn!(files, limits.max_connections, "the limit on open files bounds connections");
    }
    Ok(limits)
}
