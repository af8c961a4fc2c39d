//! Retention in the background: old entries go, and then their lines.

use std::time::Duration;

use fenced_writer::Retention;
use tokio::time::{Instant, sleep};

use crate::Backend;
use crate::service::{STATEMENTS, Writer};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// A pass visits every account, so the pause after it grows with it.
const PAUSE_FOR_EACH_PASS: u32 = 20;

pub(crate) async fn keep_pruning<St: Backend>(writer: Writer<St>, retention: Retention) {
    // The last process may have ended between the two halves of a pass.
    let mut lines_to_trim = true;
    loop {
        let start = Instant::now();
        let pruned = writer.fenced().prune(retention).await;
        lines_to_trim |= !matches!(pruned, Ok(0));
        if let Err(error) = pruned {
            tracing::warn!(%error, "old entries were not removed");
        }
        if lines_to_trim {
            match writer.trim(STATEMENTS).await {
                Ok(()) => lines_to_trim = false,
                Err(error) => tracing::warn!(%error, "old lines were not removed"),
            }
        }
        sleep(SHORTEST_PAUSE.max(start.elapsed() * PAUSE_FOR_EACH_PASS)).await;
    }
}
