//! The ledger itself: lanes, both writers and both views over one store.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::store::{Catalog, StoreError, Tables};
use fenced_writer::{
    EmbeddedStore, Error, FencedWriter, InputId, Key, Lanes, PerKeyLayer, Receipt, Retention,
    Write, WriteLayer,
};
use projected_writer::{Answer, ProjectedWriter, RecordTable, RowTable, ViewError, Views};
use tower::BoxError;

use crate::account::{Row, step};
use crate::{Line, Outcome, Summary};

/// The names that the views are stored under.
const BALANCES: &str = "balances";
const STATEMENTS: &str = "statements";

/// Any store that keeps both logs and views.
pub trait Backend: Catalog + Tables {}

impl<St: Catalog + Tables> Backend for St {}

/// The answer to a posting: its receipt, and whether the views have it yet.
pub type Posted = Answer<Receipt<i64, Outcome>>;

/// Accounts over the store `St`. A handle: clones share one ledger.
pub struct Ledger<St>(pub(crate) Arc<Parts<St>>);

pub(crate) struct Parts<St> {
    pub(crate) lanes: Lanes<i64, Posted>,
    pub(crate) writer: ProjectedWriter<St, i64, i64, Outcome>,
    pub(crate) balances: RecordTable<St, Summary, i64, Outcome>,
    pub(crate) statements: RowTable<St, Row, i64, Outcome>,
}

/// How a [`Ledger`] runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How many postings may wait for their turn, half of them for one account. One more is
    /// refused at once. The default, 8192, is a fraction of a second's work.
    pub max_queued: usize,
    /// How long a durable posting waits for the views before it is answered as only committed.
    /// The default, 1 s, outlasts a slow sync on a busy disk.
    pub view_patience: Duration,
    /// Which entries to remove in the background. By default none.
    pub retention: Option<Retention>,
    /// The pause between two passes of retention. A pass visits every account, so the default is
    /// a minute.
    pub retention_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_queued: 8192,
            view_patience: Duration::from_secs(1),
            retention: None,
            retention_interval: Duration::from_secs(60),
        }
    }
}

impl<St: Backend> Ledger<St> {
    /// Starts a ledger with default settings, and its sweeper. Call it within a tokio runtime.
    pub fn new(store: St) -> Self {
        Self::with_settings(store, Settings::default()).expect("the default settings are valid")
    }

    /// As [`new`](Self::new), with settings.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of range.
    pub fn with_settings(store: St, settings: Settings) -> Result<Self, BoxError> {
        let layer = PerKeyLayer::builder(Write::lane).max_queued(settings.max_queued).build()?;
        let balances = RecordTable::new(store.clone(), BALANCES, Summary::add);
        let statements = RowTable::new(store.clone(), STATEMENTS, Row::of);
        let views = Views::new().record(balances.clone()).rows(statements.clone());
        let views = views.skip_unretained(BALANCES).skip_unretained(STATEMENTS);
        let mut writer = ProjectedWriter::builder(FencedWriter::new(store, step), views)
            .patience(settings.view_patience)
            .retention_interval(settings.retention_interval);
        if let Some(retention) = settings.retention {
            writer = writer.retention(retention);
        }
        let writer = writer.build()?;
        let lanes = writer.clone().into_lanes_with(&WriteLayer::new(layer));
        Ok(Self(Arc::new(Parts { lanes, writer, balances, statements })))
    }

    /// Books `amount` to `account`, once for each `id`. The call fixes its place in the order.
    ///
    /// # Errors
    ///
    /// [`Error::Mismatch`] if `id` was used with another amount. After [`Error::Unknown`], or if
    /// the future is dropped, post again with the same id. An overdraft is an outcome, no error.
    pub fn post(
        &self,
        account: impl Into<Key>,
        id: impl Into<InputId>,
        amount: i64,
    ) -> impl Future<Output = Result<Posted, Error>> + Send + 'static {
        self.0.lanes.submit(Write::new(account, id, amount))
    }

    /// An account's balance and length, from the whole-record view, unless it is unknown there.
    ///
    /// # Errors
    ///
    /// The store's failure.
    pub async fn summary(&self, account: impl Into<Key>) -> Result<Option<Summary>, StoreError> {
        let account = account.into();
        if let Some(viewed) = self.0.balances.get(&account).await? {
            return Ok(Some(viewed.value));
        }
        // A rebuild has nothing to fold for an account whose entries retention has all removed.
        match self.0.writer.fenced().snapshot(account).await {
            Ok(stored) => Ok(Summary::of(&stored).filter(|_| stored.extent.floor.length > 0)),
            Err(Error::TooLarge { .. }) => Ok(None),
            Err(error) if error.is_transient() => Err(StoreError::later(error)),
            Err(error) => Err(StoreError::permanent(error)),
        }
    }

    /// Up to `limit` consecutive lines from the row view, starting at `from`, or at the first
    /// retained position if that is later.
    ///
    /// # Errors
    ///
    /// The store's failure.
    pub async fn statement(
        &self,
        account: impl Into<Key>,
        from: u64,
        limit: usize,
    ) -> Result<Vec<Line>, StoreError> {
        let account = account.into();
        let rows = self.0.statements.page(&account, from, limit).await?;
        let mut first = from;
        if let Some(row) = rows.first().filter(|row| row.position() > from) {
            let floor = self.store().read(&account, 0, 0).await?.record.extent.floor.length;
            first = floor.clamp(from, row.position());
        }
        // Rows can land out of order, and a reader who pages on would never see one passed over.
        let consecutive =
            rows.into_iter().zip(first..).take_while(|(row, at)| row.position() == *at);
        Ok(consecutive.map(|(row, position)| row.value.at(position)).collect())
    }

    /// Empties each view in turn and refills it from the retained entries, while postings go on.
    /// `progress` hears how many accounts are done, each view counting for half.
    ///
    /// # Errors
    ///
    /// Why a view could not be filled.
    pub async fn rebuild(&self, progress: impl Fn(u64) + Send + Sync) -> Result<(), ViewError> {
        let mut earlier = 0;
        for view in [BALANCES, STATEMENTS] {
            let mut done = 0;
            let rebuilt = self.0.writer.rebuild(view, |now| {
                done = now.done;
                progress(u64::midpoint(earlier, done));
            });
            rebuilt.await?;
            earlier = done;
        }
        Ok(())
    }

    /// Admits no more postings, answers those admitted, and stops the background work. The store
    /// stays open.
    pub async fn drain(&self) {
        self.0.lanes.drain().await;
        self.0.writer.shutdown().await;
    }

    /// The store.
    pub fn store(&self) -> &St {
        self.0.writer.fenced().store()
    }

    /// Checks that the store is at work. One that is only full is: it answers reads and resends,
    /// and takes postings again once there is room, none of which a restart would help.
    ///
    /// # Errors
    ///
    /// Why it has stopped or is out of reach.
    pub async fn check_health(&self) -> Result<(), StoreError> {
        match self.embedded() {
            Some(store) => store.stopped().map_or(Ok(()), |it| Err(StoreError::permanent(it))),
            None => self.store().registry().await.map(drop),
        }
    }

    /// The store if it is an embedded one, which can say more of itself than the traits ask.
    pub(crate) fn embedded(&self) -> Option<&EmbeddedStore> {
        (self.store() as &dyn Any).downcast_ref()
    }
}

impl<St> Clone for Ledger<St> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<St> fmt::Debug for Ledger<St> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("lanes", &self.0.lanes).finish_non_exhaustive()
    }
}
