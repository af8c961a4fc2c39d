//! A new user's first program, which `packages` builds outside the workspace.

use fenced_writer::{EmbeddedStore, Entry, FencedWriter, Write};
use projected_writer::{ProjectedWriter, RecordTable, Views};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = EmbeddedStore::open("data").await?;
    let total = RecordTable::new(store.clone(), "total", |sum: &mut i64, entry: &Entry<i64, ()>| {
        *sum += entry.input;
    });
    let fenced = FencedWriter::new(store, |balance: &mut i64, amount: &i64, _| *balance += amount);
    let accounts = ProjectedWriter::new(fenced, Views::new().record(total.clone())).into_lanes();

    let answer = accounts.submit(Write::new("alice", "deposit-1", 250)).await?;
    let view = total.get("alice").await?.ok_or("alice is not in the view")?.value;
    println!("projected {}, replayed {}, view {view}", answer.is_projected(), answer.replayed);
    // No orderly shutdown: what was acknowledged must be there on the next run all the same.
    std::process::exit(0)
}
