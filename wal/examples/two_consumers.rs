//! Two consumers, a stale acknowledgement, and the trim floor.
//!
//! `cargo run -p ferry-wal --example two_consumers`

use futures::{StreamExt, TryStreamExt};
use wal::{Cursor, Log, Shard};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let log = Log::open(&directory).await?;
    let shard = log.shard(0);
    let (mailer, auditor) = (shard.consumer("mailer").await?, shard.consumer("auditor").await?);
    for order in 0..10 {
        shard.append(format!("order {order}").as_bytes()).await?;
    }
    report(shard, "ten orders are appended");

    consume(&mailer, 8).await?;
    consume(&auditor, 3).await?;
    report(shard, "the mailer has done 8, the auditor 3");

    mailer.ack(2).await?;
    report(shard, "an old acknowledgement of the mailer's arrives");

    consume(&auditor, 7).await?;
    report(shard, "the auditor catches up");

    if let Err(error) = shard.reader(0).next_batch().await {
        println!("reading from 0: {error}");
    }
    Ok(log.close().await?)
}

async fn consume(cursor: &Cursor, count: usize) -> wal::Result<()> {
    let records: Vec<_> = cursor.tail().take(count).try_collect().await?;
    cursor.ack(records.last().map_or(0, |record| record.offset + 1)).await
}

fn report(shard: &Shard, event: &str) {
    let status = shard.status();
    println!("{event}\n  retained: {:?}", status.offsets);
    for cursor in status.cursors {
        println!("  {} is at {}, {} behind", cursor.name, cursor.position, cursor.lag);
    }
    if let Some(holder) = status.held_by {
        println!("  the trim is held back by {holder}");
    }
}
