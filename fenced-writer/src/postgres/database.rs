//! The pool, and the terms on which each transaction runs.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Pool;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::Row;

use super::call::Call;
use super::failure::Failure;
use super::operation::Wariness;
use super::statements::SAVE_SEARCH_PATH;
use super::transaction::Transaction;

/// How long a statement that many keys share waits for one key's lock.
const SHARED_LOCK_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Database {
    pub(super) pool: Pool,
    /// Quoted.
    pub(super) schema: String,
    pub(super) timeout: Duration,
    pub(super) wariness: Wariness,
    /// Transactions that may stay open for long get a share of the pool each, so that neither a
    /// queue for locks nor a slow view can leave the turns and shared statements without a
    /// connection.
    waiters: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    views: Arc<Semaphore>,
}

/// What a transaction is for, which decides how long it waits for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// One statement for many callers.
    Shared,
    /// One caller's statement.
    Alone,
    /// Turns at contended keys, for many callers.
    SharedTurn,
    /// A turn, for one.
    AloneTurn,
    /// The user's statements, for many callers.
    SharedSql,
    /// The user's statements, for one.
    AloneSql,
}

/// Whether a transaction's success must mean that it is on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Durability {
    Synced,
    /// For reads, and for writes that a crash may lose.
    Unsynced,
}

impl Database {
    pub(super) fn new(pool: Pool, schema: String, timeout: Duration) -> Arc<Self> {
        let share = || Arc::new(Semaphore::new((pool.status().max_size / 3).max(1)));
        Arc::new(Self {
            wariness: Wariness::default(),
            waiters: share(),
            turns: share(),
            views: share(),
            pool,
            schema,
            timeout,
        })
    }

    /// Runs one call as a transaction of its own, in one round trip.
    pub(super) async fn run(
        self: &Arc<Self>,
        purpose: Purpose,
        durability: Durability,
        call: Call<'_>,
    ) -> Result<Vec<Row>, Failure> {
        self.transaction(purpose, durability).await?.commit_after(call).await
    }

    /// Takes a connection. The transaction begins with its first call.
    pub(super) async fn transaction(
        self: &Arc<Self>,
        purpose: Purpose,
        durability: Durability,
    ) -> Result<Transaction, Failure> {
        let share = match purpose {
            Purpose::Shared => None,
            Purpose::Alone | Purpose::AloneTurn => Some(&self.waiters),
            Purpose::SharedTurn => Some(&self.turns),
            Purpose::SharedSql | Purpose::AloneSql => Some(&self.views),
        };
        let connect = async {
            let permit = match share {
                Some(share) => Arc::clone(share).acquire_owned().await.ok(),
                None => None,
            };
            // Boxed, since connecting would make the future of every call large.
            let connection = Box::pin(self.pool.get()).await.map_err(Failure::Pool)?;
            let begin = self.begin(purpose, durability);
            Ok(Transaction::new(Arc::clone(self), connection, permit, begin))
        };
        timeout(self.timeout, connect).await.unwrap_or(Err(Failure::NoConnection(self.timeout)))
    }

    /// Whether one more caller could wait for a lock now, without queueing for a connection.
    pub(super) fn has_room_to_wait(&self) -> bool {
        self.waiters.available_permits() > 0
    }

    /// Closes the idle connections. Whatever silenced one has probably silenced these too, and each
    /// would cost a timeout to find out.
    pub(super) fn distrust_idle_connections(&self) {
        self.pool.retain(|_, _| false);
    }

    /// Every setting is local to the transaction, so nothing depends on the server's defaults and
    /// nothing stays on a connection. The server's own timeouts free the locks of a client that has
    /// stalled or vanished.
    fn begin(&self, purpose: Purpose, durability: Durability) -> String {
        let millis = |time: Duration| time.as_millis().max(1);
        let lock = match purpose {
            Purpose::Shared | Purpose::SharedTurn | Purpose::SharedSql => {
                SHARED_LOCK_WAIT.min(self.timeout / 4)
            }
            Purpose::Alone | Purpose::AloneTurn | Purpose::AloneSql => self.timeout / 4,
        };
        let sync = match durability {
            // Any setting but `off` waits for the disk, and says what the owner wants of standbys.
            Durability::Synced => {
                "SELECT set_config('synchronous_commit', \
                 replace(current_setting('synchronous_commit'), 'off', 'on'), true)"
            }
            Durability::Unsynced => "SET LOCAL synchronous_commit = off",
        };
        // The idle timeout does not run while a message is half received.
        let keepalive = match purpose {
            Purpose::Shared | Purpose::Alone => "",
            _ => {
                "SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 2; \
                 SET LOCAL tcp_keepalives_count = 3;"
            }
        };
        // Always before the client gives up, so that it hears of the rollback.
        let statement = match purpose {
            Purpose::SharedSql => self.timeout / 8,
            _ => self.timeout / 4 * 3,
        };
        let save_path = match purpose {
            Purpose::SharedSql | Purpose::AloneSql => SAVE_SEARCH_PATH,
            _ => "",
        };
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {}; \
             SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {}; \
             {save_path} SET LOCAL search_path = {}, pg_temp; {keepalive} {sync}",
            millis(lock),
            millis(statement),
            millis(self.timeout / 2),
            self.schema,
        )
    }
}
