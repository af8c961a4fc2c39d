//! `ledger verify`, `rebuild` and `backup`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use ledger::Ledger;
use serde::{Deserialize, Serialize};

use crate::cli::Location;
use crate::progress::Progress;
use crate::store::{IfMissing, Managed, Opened};

/// Work on a whole store.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    Verify,
    Rebuild,
    /// To this absolute path.
    Backup(PathBuf),
}

impl Job {
    /// Runs in the server that holds the store, or else here. Returns the report.
    pub(crate) async fn run_at(&self, location: &Location) -> anyhow::Result<String> {
        let progress = match self {
            Self::Verify => Progress::counted("verifying"),
            Self::Rebuild => Progress::counted("rebuilding both views"),
            Self::Backup(_) => Progress::open_ended("copying"),
        };
        let progress = |accounts| progress.set(accounts);
        #[cfg(unix)]
        if let Some(data) = &location.data
            && let Some(server) = crate::control::Server::holding(data).await
        {
            return server.run(self, progress).await;
        }
        match location.open(Default::default(), IfMissing::Refuse).await? {
            Opened::Embedded(store) => self.run_alone(store, progress).await,
            #[cfg(feature = "postgres")]
            Opened::Postgres(store) => self.run_alone(store, progress).await,
        }
    }

    async fn run_alone(
        &self,
        store: impl Managed,
        progress: impl Fn(u64) + Send + Sync,
    ) -> anyhow::Result<String> {
        let ledger = Ledger::new(store);
        let report = self.run(&ledger, progress).await;
        ledger.drain().await;
        let closed = ledger.store().shut().await;
        report.and_then(|report| closed.map(|()| report))
    }

    pub(crate) async fn run(
        &self,
        ledger: &Ledger<impl Managed>,
        progress: impl Fn(u64) + Send + Sync,
    ) -> anyhow::Result<String> {
        match self {
            Self::Verify => {
                let audit = ledger.verify(progress).await?;
                ensure!(audit.faulty == 0, "{audit}");
                Ok(audit.to_string())
            }
            Self::Rebuild => {
                let rebuilt = ledger.rebuild(progress).await;
                rebuilt.context("a view may be incomplete until a server refills it")?;
                Ok("both views are rebuilt".into())
            }
            Self::Backup(to) => {
                ledger.store().back_up(to).await?;
                Ok(format!("backed up to {}", to.display()))
            }
        }
    }
}
