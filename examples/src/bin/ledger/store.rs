//! Opening and closing the two kinds of store.

use std::path::Path;

use anyhow::{Context, bail};
use fenced_writer::EmbeddedStore;
#[cfg(feature = "postgres")]
use fenced_writer::PostgresStore;
use fenced_writer::embedded::Builder;
use ledger::Backend;

use crate::cli::Location;

pub(crate) enum Opened {
    Embedded(EmbeddedStore),
    #[cfg(feature = "postgres")]
    Postgres(PostgresStore),
}

impl Location {
    /// `embedded` has the settings for a folder.
    pub(crate) async fn open(&self, embedded: Builder) -> anyhow::Result<Opened> {
        #[cfg(feature = "postgres")]
        if let Some(url) = &self.postgres {
            let store = PostgresStore::connect(url).await;
            return Ok(Opened::Postgres(store.context("cannot use the PostgreSQL database")?));
        }
        let data = self.data.as_ref().expect("one location is required");
        Ok(Opened::Embedded(open_folder(data, embedded).await?))
    }
}

pub(crate) async fn open_folder(data: &Path, settings: Builder) -> anyhow::Result<EmbeddedStore> {
    let store = settings.open(data).await;
    store.with_context(|| format!("cannot open the store in {}", data.display()))
}

/// What the commands do to a store besides running a ledger on it.
pub(crate) trait Managed: Backend {
    fn back_up(&self, to: &Path) -> impl Future<Output = anyhow::Result<()>> + Send {
        async move { bail!("only an embedded store can be copied to {}", to.display()) }
    }

    async fn shut(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

impl Managed for EmbeddedStore {
    async fn back_up(&self, to: &Path) -> anyhow::Result<()> {
        self.backup(to).await.with_context(|| format!("cannot back up to {}", to.display()))
    }

    async fn shut(&self) -> anyhow::Result<()> {
        self.close().await.context("the store did not close cleanly")
    }
}

#[cfg(feature = "postgres")]
impl Managed for PostgresStore {}

pub(crate) fn exists(data: &Path) -> bool {
    data.join("log").is_dir()
}
