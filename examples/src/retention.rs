//! Retention in the background: old entries go, and then their lines.

use std::time::Duration;

use fenced_writer::Retention;
use tokio::time::sleep;

use crate::Backend;
use crate::service::{STATEMENTS, Writer};

pub(crate) async fn keep_pruning<St: Backend>(
    writer: Writer<St>,
    retention: Retention,
    pause: Duration,
) {
    // The store spares only the entries that a view it has heard of still lacks.
    while let Err(error) = writer.register().await {
        tracing::warn!(%error, "retention waits until the views are registered");
        sleep(pause).await;
    }
    // The last process may have ended between the two halves of a pass.
    let mut lines_to_trim = true;
    loop {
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
        sleep(pause).await;
    }
}
