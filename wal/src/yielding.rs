//! Giving the core to other threads, without giving much of it to unrelated work.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A yield this long gave its core to unrelated work. No thread yields for `CROWDED_FACTOR` times
/// as long afterwards, which bounds the share of time lost that way.
const LOST_SLICE: Duration = Duration::from_millis(1);
const CROWDED_FACTOR: u32 = 10;
const MAX_CROWDED: Duration = Duration::from_secs(1);

/// Shared by all logs, as the cores are.
static CROWDED_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

/// Lets a waiting thread have the core, unless that has lately cost a whole time slice.
///
/// Bulk work calls this between its pieces. Otherwise a flusher that is woken on the same core
/// waits out the slice, which takes as long as thirty syncs.
pub(crate) fn give_way() {
    let start = Instant::now();
    if CROWDED_UNTIL.lock().is_some_and(|until| start < until) {
        return std::hint::spin_loop();
    }
    std::thread::yield_now();
    let took = start.elapsed();
    if took > LOST_SLICE {
        *CROWDED_UNTIL.lock() = Some(start + (took * CROWDED_FACTOR).min(MAX_CROWDED));
    }
}
