//! Jobs for a running server. Only one process can open an embedded store, so its server takes
//! them on a socket in the store's folder: one line of JSON in, lines of JSON out.
//!
//! They are kept off HTTP, which has no authentication.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, anyhow, bail, ensure};
use axum::serve::Listener;
use ledger::Ledger;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::job::Job;
use crate::store::Managed;

const SOCKET: &str = "ledger.sock";
const MAX_REQUEST_BYTES: u64 = 64 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
enum Update {
    Progress(u64),
    Done(String),
    Failed(String),
}

/// The server's end.
pub(crate) struct Socket {
    listener: UnixListener,
    path: PathBuf,
    owner: u32,
}

impl Socket {
    /// The caller holds the store's lock, so a socket that is there is a dead server's.
    pub(crate) fn bind(data: &Path) -> io::Result<Self> {
        let path = data.join(SOCKET);
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        Ok(Self { listener, owner: fs::metadata(&path)?.uid(), path })
    }

    /// Takes jobs until it is dropped, which ends those under way.
    pub(crate) async fn serve(mut self, ledger: Ledger<impl Managed>) {
        let mut jobs = JoinSet::new();
        loop {
            let (mut stream, _) = Listener::accept(&mut self.listener).await;
            let (ledger, owner) = (ledger.clone(), self.owner);
            while jobs.try_join_next().is_some() {}
            jobs.spawn(async move {
                let last = match work(&mut stream, owner, &ledger).await {
                    Ok(report) => Update::Done(report),
                    Err(error) => Update::Failed(crate::describe(&error)),
                };
                let _ = send(&mut stream, &last).await;
            });
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn work(
    stream: &mut UnixStream,
    owner: u32,
    ledger: &Ledger<impl Managed>,
) -> anyhow::Result<String> {
    let mut line = String::new();
    BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut line).await?;
    let caller = stream.peer_cred()?.uid();
    ensure!(caller == owner || caller == 0, "only the server's user or root may give it jobs");
    let job: Job = serde_json::from_str(&line).context("the server knows no such job")?;
    tracing::info!(?job, "starting a job");

    let done = AtomicU64::new(0);
    let mut running = pin!(job.run(ledger, |accounts| done.store(accounts, Relaxed)));
    loop {
        match timeout(PROGRESS_INTERVAL, &mut running).await {
            Ok(report) => return report,
            // This fails once the command was interrupted, which ends the job.
            Err(_) => send(stream, &Update::Progress(done.load(Relaxed))).await?,
        }
    }
}

/// The command's end.
pub(crate) struct Server(UnixStream);

impl Server {
    pub(crate) async fn holding(data: &Path) -> Option<Self> {
        UnixStream::connect(data.join(SOCKET)).await.ok().map(Self)
    }

    pub(crate) async fn run(mut self, job: &Job, progress: impl Fn(u64)) -> anyhow::Result<String> {
        send(&mut self.0, job).await?;
        let mut lines = BufReader::new(self.0).lines();
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                Update::Progress(accounts) => progress(accounts),
                Update::Done(report) => return Ok(report),
                Update::Failed(cause) => return Err(anyhow!(cause)),
            }
        }
        bail!("the server stopped before it finished")
    }
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> anyhow::Result<()> {
    Ok(stream.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await?)
}
