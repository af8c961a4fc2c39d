//! What the fleet writes, and how its logs and views are shown to the checker.

use fenced_writer::store::{Loaded, StoreError, Tables};
use fenced_writer::{Entry, Key, codec};
use projected_writer::{RecordTable, RowTable, Views};
use serde::{Deserialize, Serialize};
use testkit::history::{self, Log, Look};

use crate::world::ViewKinds;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Account {
    balance: i64,
    /// Shows a repeated or missing application even where the balance would hide it.
    applied: u64,
}

/// The new balance, or nothing for an overdraft.
pub(crate) type Outcome = Option<i64>;

pub(crate) fn step(account: &mut Account, amount: &i64) -> Outcome {
    account.applied += 1;
    account.balance = Some(account.balance + amount).filter(|balance| *balance >= 0)?;
    Some(account.balance)
}

/// An entry's id, input and outcome.
type Row = (String, i64, Outcome);

fn row(entry: &Entry<i64, Outcome>) -> Row {
    (entry.id.to_string(), entry.input, entry.outcome)
}

/// The views that a fleet keeps, over some host's handle to their tables.
pub(crate) struct AccountViews<T> {
    record: Option<RecordTable<T, Account, i64, Outcome>>,
    rows: Option<RowTable<T, Row, i64, Outcome>>,
}

impl<T: Tables> AccountViews<T> {
    pub(crate) fn new(tables: &T, kinds: ViewKinds) -> Self {
        let fold = |account: &mut Account, entry: &Entry<i64, Outcome>| {
            step(account, &entry.input);
        };
        let record = || RecordTable::new(tables.clone(), "record", fold);
        let rows = || RowTable::new(tables.clone(), "rows", row);
        Self {
            record: (kinds != ViewKinds::Rows).then(record),
            rows: (kinds != ViewKinds::Record).then(rows),
        }
    }

    pub(crate) fn for_writer(self) -> Views<i64, Outcome> {
        let views = self.record.into_iter().fold(Views::new(), Views::record);
        self.rows.into_iter().fold(views, Views::rows)
    }

    pub(crate) async fn lacks_record(&self, key: &Key) -> bool {
        let Some(view) = &self.record else { return false };
        matches!(view.get(key).await, Ok(None))
    }

    /// Returns whether they hold anything of `key`.
    pub(crate) async fn show(
        &self,
        key: &Key,
        look: Look<Account, i64, Outcome>,
    ) -> Result<bool, StoreError> {
        let mut holds_any = false;
        if let Some(view) = &self.record {
            let held = view.get(key).await?;
            holds_any |= held.is_some();
            look.record("record", held.map(|held| (held.fence.length, held.value)));
        }
        if let Some(view) = &self.rows {
            let rows = view.page(key, 0, 1000).await?.into_iter().map(|row| {
                let (position, (id, input, outcome)) = (row.position(), row.value);
                history::Entry { position, id, input, outcome }
            });
            holds_any |= rows.len() > 0;
            look.rows("rows", rows.collect());
        }
        Ok(holds_any)
    }
}

pub(crate) fn log(Loaded { record, entries }: Loaded) -> Log<Account, i64, Outcome> {
    let entries = entries.iter().map(|stored| {
        let entry = Entry::try_from(stored).expect("a stored entry decodes");
        history::Entry::new(entry.position, entry.id, entry.input, entry.outcome)
    });
    let extent = record.extent;
    Log {
        origin: extent.origin,
        first: extent.floor.length,
        length: extent.fence.length,
        entries: entries.collect(),
        state: extent.exists().then(|| codec::decode(&record.state).expect("a state decodes")),
    }
}
