//! Opening and closing the two kinds of store.

use std::fs::DirEntry;
use std::io;
use std::path::Path;

use anyhow::{Context, bail, ensure};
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

/// What to do where there is no store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfMissing {
    Create,
    /// A new, empty store would let a mistyped location pass as a sound one.
    Refuse,
}

impl Location {
    /// `embedded` has the settings for a folder.
    pub(crate) async fn open(
        &self,
        embedded: Builder,
        missing: IfMissing,
    ) -> anyhow::Result<Opened> {
        let create = missing == IfMissing::Create;
        #[cfg(feature = "postgres")]
        if let Some(url) = &self.postgres {
            let store = PostgresStore::builder().create(create).connect(url).await;
            return Ok(Opened::Postgres(store.context("cannot use the PostgreSQL database")?));
        }
        let data = self.data.as_ref().expect("one location is required");
        let shown = data.display();
        ensure!(
            create || holds_store(data).with_context(|| format!("cannot read {shown}"))?,
            "there is no store in {shown}"
        );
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

/// Every store has a file `format-N`, named for its version.
fn holds_store(data: &Path) -> io::Result<bool> {
    let version = |name: &str| name.strip_prefix("format-")?.parse::<u32>().ok();
    let is_stamp = |file: DirEntry| file.file_name().to_str().and_then(version).is_some();
    Ok(data.try_exists()? && data.read_dir()?.flatten().any(is_stamp))
}
