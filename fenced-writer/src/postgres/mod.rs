//! A store in PostgreSQL, which any number of processes may share.

mod batcher;
mod call;
mod catalog;
mod database;
mod failure;
mod fenced_sql;
mod logs;
mod lookout;
mod operation;
mod purger;
mod setup;
mod statements;
mod tables;
mod transaction;
mod turn;

use std::fmt;
use std::sync::Arc;

pub use fenced_sql::FencedSql;
pub use setup::{Builder, ConnectError};
pub use statements::{Sql, Statement};
pub use {deadpool_postgres, tokio_postgres};

use self::batcher::Batcher;
use self::database::Database;
use self::operation::{Advance, PutRows, ReadLog, ReadRows, TakeTurn, Truncate};
use self::purger::Purger;
use crate::store::{Commit, StoreError};

/// Keeps logs and views in one schema of a PostgreSQL database. A handle: clones share one pool.
///
/// Concurrent calls for many keys travel in few statements. Nothing is kept on a connection, so a
/// pooler in transaction mode may stand in between.
///
/// ```no_run
/// use fenced_writer::postgres::PostgresStore;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let store = PostgresStore::connect("postgres://app@localhost/shop").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    shared: Arc<Shared>,
    turn: Option<Arc<logs::Turn>>,
}

struct Shared {
    database: Arc<Database>,
    log_reads: Batcher<ReadLog>,
    commits: Batcher<Commit>,
    turns: Batcher<TakeTurn>,
    advances: Batcher<Advance>,
    row_reads: Batcher<ReadRows>,
    puts: Batcher<PutRows>,
    truncations: Batcher<Truncate>,
    purger: Purger,
}

impl PostgresStore {
    /// Connects with the default settings, and creates or upgrades the schema `ferry` if need be.
    ///
    /// # Errors
    ///
    /// As [`Builder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ConnectError> {
        Self::builder().connect(url).await
    }

    /// Starts on a store with other settings, or with a pool of your own.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn start(database: Arc<Database>) -> Self {
        let shared = Shared {
            log_reads: Batcher::new(&database),
            commits: Batcher::new(&database),
            turns: Batcher::new(&database),
            advances: Batcher::new(&database),
            row_reads: Batcher::new(&database),
            puts: Batcher::new(&database),
            truncations: Batcher::new(&database),
            purger: Purger::start(Arc::clone(&database)),
            database,
        };
        Self { shared: Arc::new(shared), turn: None }
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = format_args!("{}", self.shared.database.schema);
        f.debug_struct("PostgresStore").field("schema", &schema).finish_non_exhaustive()
    }
}

fn refused_unless(condition_held: bool) -> Result<(), StoreError> {
    if condition_held { Ok(()) } else { Err(StoreError::Refused) }
}
