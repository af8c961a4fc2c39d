//! The `postgres/` rows: writes to counters, with an id and a log entry each.

mod ours;
mod single_statement;

use std::sync::LazyLock;
use std::time::Duration;

use testkit::postgres::Cluster;

use crate::Case;

const CALLERS: usize = 1024;
const WINDOW: Duration = Duration::from_secs(3);

/// Durable as by default, with the memory and log size that any production server is given.
static SERVER: LazyLock<Cluster> =
    LazyLock::new(|| Cluster::start(&["shared_buffers = 1GB", "max_wal_size = 8GB"]));

#[derive(Clone, Copy)]
struct Workload {
    /// All of them have been written before the clock starts.
    keys: u64,
    /// Writers with lanes and pools of their own, which share the callers.
    writers: usize,
}

pub(super) fn cases() -> Vec<Case> {
    let case = |row, name: &str, workload| {
        Case::new(row, name, WINDOW, move |window| ours::run(workload, window))
            .against(single_statement::sides(workload))
            .needing("postgres")
    };
    vec![
        case("postgres/hot", "1 key", Workload { keys: 1, writers: 1 }),
        case("postgres/spread", "100000 keys", Workload { keys: 100_000, writers: 1 }),
        case("postgres/contended", "6 writers", Workload { keys: 1, writers: 6 }),
        case("postgres/unrouted", "6 writers, 50 keys", Workload { keys: 50, writers: 6 }),
        case("postgres/unrouted", "6 writers, 1000 keys", Workload { keys: 1000, writers: 6 }),
    ]
}

impl Workload {
    /// A key and a new id.
    fn next(self, random: &mut fastrand::Rng) -> (u64, [u8; 16]) {
        (random.u64(..self.keys), random.u128(..).to_le_bytes())
    }

    /// Checks that the log holds each write once, and leaves nothing for the next run to pay for.
    fn finish(self, schema: &str, writes: u64) {
        let stored = SERVER.sql(&format!("SELECT count(*) FROM {schema}.entries"));
        assert_eq!(stored, (self.keys + writes).to_string());
        SERVER.sql(&format!("DROP SCHEMA {schema} CASCADE"));
        SERVER.sql("CHECKPOINT");
    }
}
