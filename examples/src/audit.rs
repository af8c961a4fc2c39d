//! Verifying: every log is folded again and held against the state and both views.

use std::fmt;
use std::sync::Arc;

use fenced_writer::store::StoreError;
use fenced_writer::{Error, Extent, Key};
use futures::{StreamExt, stream};
use projected_writer::Fault;
use tower::BoxError;

use crate::account::{Row, balance_before, step};
use crate::{Backend, Ledger, Summary};

const PAGE: usize = 1000;
const ACCOUNTS_AT_ONCE: usize = 32;
const FAULTS_NAMED: usize = 20;

/// A rebuild empties two views, and each may spoil one try.
const TRIES: usize = 3;

/// What [`Ledger::verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Audit {
    /// The accounts that were checked.
    pub accounts: u64,
    /// The entries of sound accounts that were folded again.
    pub entries: u64,
    /// Accounts whose oldest entries retention removed, so that only the rest was checked.
    pub shortened: u64,
    /// Accounts on which a view lagged or had lost data, and was brought up to date. Postings
    /// under way cause some; on a ledger at rest, something else has changed the views.
    pub caught_up: u64,
    /// Accounts with a fault.
    pub faulty: u64,
    /// The first few of those, each with its fault.
    pub faults: Vec<String>,
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { accounts, entries, shortened, caught_up, faulty, faults } = self;
        write!(f, "accounts: {accounts}, entries: {entries}, faulty accounts: {faulty}")?;
        if *shortened > 0 {
            write!(f, "\naccounts checked only from their first retained entry: {shortened}")?;
        }
        if *caught_up > 0 {
            write!(f, "\naccounts whose views had to be caught up first: {caught_up}")?;
        }
        faults.iter().try_for_each(|fault| write!(f, "\n{fault}"))
    }
}

enum Verdict {
    Sound { extent: Extent, caught_up: bool },
    Faulty(String),
}

/// Why the check of one account ended early.
enum Stop {
    Fault(String),
    /// A view lacks part of a log of this length, which is no fault before it could catch up.
    Lag(u64, String),
    /// Retention overtook the check.
    Overtaken,
    Store(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::NotRetained { .. } => Self::Overtaken,
            Error::Undecodable { .. } => Self::Fault(error.to_string()),
            error => Self::Store(error),
        }
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Permanent(cause) => Self::Fault(format!("a view is unreadable: {cause}")),
            error => Self::Store(unavailable(error)),
        }
    }
}

impl<St: Backend> Ledger<St> {
    /// Folds every log again, and compares it with its outcomes, its state and both views. A view
    /// that lags is given the chance to catch up. Postings may go on meanwhile. `progress` hears
    /// how many accounts are done. If a rebuild may be the cause of a fault, it starts again.
    ///
    /// # Errors
    ///
    /// The store's failure, or [`Error::Unavailable`] if rebuilds leave it no quiet try. Wrong data
    /// is no error: see [`Audit::faulty`].
    pub async fn verify(&self, progress: impl Fn(u64) + Send + Sync) -> Result<Audit, Error> {
        for _ in 0..TRIES {
            let generation = self.generation().await?;
            let audit = self.audit(&progress).await?;
            if audit.faulty == 0 || !self.rebuilt_since(generation).await? {
                return Ok(audit);
            }
        }
        Err(unavailable("a rebuild is under way, so the views cannot be judged"))
    }

    /// It moves before a view is emptied, and again after.
    async fn generation(&self) -> Result<u64, Error> {
        Ok(self.store().registry().await.map_err(unavailable)?.generation)
    }

    async fn rebuilt_since(&self, generation: u64) -> Result<bool, Error> {
        // The pass also sees a refill to its end, which clears the way for the next try.
        let failures = self.0.writer.sweeper().pass().await.map_err(unavailable)?.failures;
        let is_emptying = failures.iter().any(|error| matches!(error.fault(), Fault::Emptying));
        Ok(is_emptying || self.generation().await? != generation)
    }

    async fn audit(&self, progress: &(impl Fn(u64) + Sync)) -> Result<Audit, Error> {
        let (mut audit, mut after) = (Audit::default(), None);
        loop {
            let accounts = self.0.writer.fenced().keys(after.as_ref(), PAGE).await?;
            let Some(last) = accounts.last().cloned() else { return Ok(audit) };
            after = Some(last);
            let checks = stream::iter(accounts).map(|account| self.verify_account(account));
            let mut checks = checks.buffered(ACCOUNTS_AT_ONCE);
            while let Some(verdict) = checks.next().await {
                audit.accounts += 1;
                match verdict? {
                    Verdict::Sound { extent: Extent { origin, floor, fence }, caught_up } => {
                        audit.entries += fence.length - floor.length;
                        audit.shortened += u64::from(floor.length > origin);
                        audit.caught_up += u64::from(caught_up);
                    }
                    Verdict::Faulty(fault) => {
                        audit.faulty += 1;
                        audit.faults.push(fault);
                        audit.faults.truncate(FAULTS_NAMED);
                    }
                }
                progress(audit.accounts);
            }
        }
    }

    async fn verify_account(&self, account: Key) -> Result<Verdict, Error> {
        let mut due = None;
        let fault = loop {
            match self.refold(&account, due).await {
                Ok(extent) => return Ok(Verdict::Sound { extent, caught_up: due.is_some() }),
                Err(Stop::Lag(length, lag)) if due.is_none() => {
                    due = Some(length);
                    if let Err(cause) = self.0.writer.resume(&account).await {
                        break format!("{lag}, and cannot catch up: {cause}");
                    }
                }
                Err(Stop::Fault(fault) | Stop::Lag(_, fault)) => break fault,
                Err(Stop::Overtaken) => {}
                Err(Stop::Store(error)) => return Err(error),
            }
        };
        Ok(Verdict::Faulty(format!("account {account:?}: {fault}")))
    }

    /// The views must hold the log up to `due`, or else all of it.
    async fn refold(&self, account: &Key, due: Option<u64>) -> Result<Extent, Stop> {
        let fenced = self.0.writer.fenced();
        // The view before the log, so that it cannot honestly be the longer one.
        let summary = self.0.balances.get(account).await?;
        let snapshot = fenced.snapshot(account).await?;
        let Extent { origin, floor, fence } = snapshot.extent;
        let due = due.unwrap_or(fence.length);
        let viewed = summary.as_ref().map_or(floor.length, |summary| summary.fence.length);
        if viewed > fence.length {
            return Err(Stop::Fault(format!("its summary is past its {} entries", fence.length)));
        } else if viewed < due {
            return Err(Stop::Lag(due, format!("its summary lacks entry {viewed}")));
        }

        let mut balance = (floor.length == origin).then_some(0);
        let mut next = floor.length;
        while next < fence.length {
            let limit = PAGE.min((fence.length - next) as usize);
            let rows = self.0.statements.page(account, next, limit).await?;
            let mut rows = rows.into_iter().peekable();
            let entries = fenced.entries(account, next, limit).await?.entries;
            let missing = |position| Stop::Fault(format!("entry {position} is missing"));
            if entries.is_empty() {
                return Err(missing(next));
            }
            for entry in entries {
                if entry.position != next {
                    return Err(missing(next));
                }
                let balance = balance.get_or_insert_with(|| balance_before(&entry));
                let outcome = step(balance, &entry.input, entry.context());
                same(format_args!("the outcome of entry {next}"), outcome, entry.outcome)?;
                match rows.next_if(|row| row.position() == next) {
                    Some(row) => same("a line", Row::of(&entry).at(next), row.value.at(next))?,
                    None if next >= due => {}
                    None => return Err(Stop::Lag(due, format!("its statement lacks line {next}"))),
                }
                next += 1;
                if let Some(summary) = summary.as_ref().filter(|_| next == viewed) {
                    let folded = Summary { balance: *balance, entries: next };
                    same("its summary", folded, summary.value)?;
                }
            }
        }

        if balance.is_some() {
            same("its state", balance.unwrap_or(0), snapshot.state.unwrap_or(0))?;
        }
        if let Some(summary) = summary.filter(|_| viewed == fence.length) {
            same("its summary", Summary::of(&snapshot), Some(summary.value))?;
        }
        if let Some(row) = self.0.statements.page(account, fence.length, 1).await?.first()
            && row.position() >= fenced.extent(account).await?.fence.length
        {
            return Err(Stop::Fault(format!("line {} has no entry", row.position())));
        }
        Ok(snapshot.extent)
    }
}

fn unavailable(cause: impl Into<BoxError>) -> Error {
    Error::Unavailable(Arc::from(cause.into()))
}

fn same<T: PartialEq + fmt::Debug>(
    what: impl fmt::Display,
    folded: T,
    stored: T,
) -> Result<(), Stop> {
    if folded == stored {
        return Ok(());
    }
    Err(Stop::Fault(format!("{what} is {stored:?}, where the log gives {folded:?}")))
}
