//! Both layers in front of the writer: a lane for each key, and many keys' batches in each call.
//!
//! `cargo run -p fenced-writer --example stacked`

use fenced_writer::{Context, EmbeddedStore, FencedWriter, Write, WriteLayer};
use ferry::FerryLayer;
use futures::future::try_join_all;
use tower::BoxError;

fn count(views: &mut u64, (): &(), _at: Context) -> u64 {
    *views += 1;
    *views
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let scratch = tempfile::tempdir()?;
    let writer = FencedWriter::new(EmbeddedStore::open(&scratch).await?, count);
    let across_keys = FerryLayer::builder().max_in_flight(2).build()?.layer(writer.clone());
    let pages = WriteLayer::default().layer(across_keys.clone());

    let visit = |n: u64| pages.submit(Write::new(format!("/page/{}", n % 100), n, ()));
    try_join_all((0..10_000).map(visit)).await?;

    let (lanes, calls) = (pages.stats(), across_keys.stats().batches);
    println!("{} writes, {} commits, {calls} calls to the writer", lanes.inputs, lanes.batches);
    assert_eq!(writer.state("/page/7").await?, Some(100));
    Ok(())
}
