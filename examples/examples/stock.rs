//! A thousand buyers race for a hundred tickets. Each order is durable and applied exactly once.

use fenced_writer::{Context, EmbeddedStore, FencedWriter, Write};
use futures::future::try_join_all;
use tower::BoxError;

/// Sells the tickets if that many are left.
fn sell(sold: &mut u32, wanted: &u32, _: Context) -> bool {
    let in_stock = *wanted <= 100 - *sold;
    *sold += if in_stock { *wanted } else { 0 };
    in_stock
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let store = EmbeddedStore::open(folder.path()).await?;
    let concerts = FencedWriter::new(store.clone(), sell).into_lanes();

    let order = |buyer: u64| concerts.submit(Write::new("friday", buyer, 1));
    let receipts = try_join_all((0..1000).map(order)).await?;
    let sold = receipts.iter().filter(|receipt| receipt.outcome).count();
    println!("{sold} tickets sold to {} buyers", receipts.len());

    let again = order(7).await?;
    println!("buyer 7 asks again: sold {}, a replay {}", again.outcome, again.replayed);
    Ok(store.close().await?)
}
