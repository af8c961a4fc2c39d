//! The `embedded/` rows: durable, deduplicated writes to a local directory.

mod ours;
#[cfg(feature = "embedded-peers")]
mod sqlite;
mod varied;

use std::time::Duration;

use crate::{Case, Side};

/// Long enough for the index to outgrow memory and for its merges to count.
const HELD: Duration = Duration::from_secs(30);
const BRIEF: Duration = Duration::from_secs(1);

const CALLERS: usize = 1024;

/// What every write adds to its key.
const AMOUNT: i64 = 5;

/// Whether a write also keeps a whole-record view up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    None,
    Record,
}

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, keys) in [("1 key", 1), ("100,000 keys", 100_000)] {
        let commit = move |window| ours::commit(window, keys, None);
        let project = move |window| ours::project(window, keys);
        // Ten retention windows pass in one run.
        let retain = move |window| ours::commit(window, keys, Some(window / 10));
        cases.extend([
            Case::new("embedded/commit", name, HELD, commit).against(peers(keys, View::None)),
            Case::new("embedded/project", name, HELD, project).against(peers(keys, View::Record)),
            Case::new("embedded/retention", name, HELD, retain)
                .against([Side::new("Ferry without retention", commit)]),
            Case::new("embedded/replay", name, BRIEF, move |window| ours::replay(window, keys)),
            Case::new("embedded/read", name, BRIEF, move |window| ours::read(window, keys)),
        ]);
    }
    cases.extend(varied::cases());
    cases.sort_by_key(|case| case.row);
    cases
}

#[cfg(feature = "embedded-peers")]
fn peers(keys: u64, view: View) -> Option<Side> {
    Some(Side::new("SQLite", move |window| sqlite::write(window, keys, view)))
}

#[cfg(not(feature = "embedded-peers"))]
fn peers(_: u64, _: View) -> Option<Side> {
    None
}
