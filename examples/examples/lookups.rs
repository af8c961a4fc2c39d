//! A thousand concurrent lookups become a few calls to a backend that is cheaper in bulk.

use std::convert::Infallible;
use std::time::Duration;

use ferry::FerryLayer;
use futures::future::try_join_all;
use tower::{BoxError, service_fn};

/// Stands for `SELECT name FROM users WHERE id = ANY($1)`: one output for each input, in order.
async fn fetch_names(ids: Vec<u64>) -> Result<Vec<String>, Infallible> {
    tokio::time::sleep(Duration::from_millis(5)).await;
    Ok(ids.iter().map(|id| format!("user {id}")).collect())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let users = FerryLayer::builder().max_batch_size(256).build()?.layer(service_fn(fetch_names));
    let names = try_join_all((0..1000).map(|id| users.submit(id))).await?;
    println!(
        "{} names, the last {:?}, in {} calls",
        names.len(),
        names[999],
        users.stats().batches
    );
    Ok(())
}
