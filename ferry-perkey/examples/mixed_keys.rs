//! Lanes stacked on a ferry: one backend call carries many keys, and no key is in two calls at once.
//!
//! `cargo run -p ferry-perkey --example mixed_keys`

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ferry::FerryLayer;
use ferry_perkey::{Batch, PerKeyLayer};
use tower::{BoxError, ServiceBuilder};

struct Deposit {
    account: u32,
    amount: u64,
}

#[derive(Clone, Default)]
struct Bank(Arc<Mutex<HashMap<u32, u64>>>);

impl Bank {
    /// Reads, waits and writes back, which would lose deposits if two calls shared an account.
    /// Returns the balance after each deposit.
    async fn apply(self, batches: Vec<Batch<u32, Deposit>>) -> Result<Vec<Vec<u64>>, BoxError> {
        let deposits: usize = batches.iter().map(|batch| batch.inputs.len()).sum();
        println!("one call: {deposits} deposits to {} accounts", batches.len());
        let read = self.0.lock().unwrap().clone();
        tokio::time::sleep(Duration::from_millis(5)).await;

        let mut balances = self.0.lock().unwrap();
        let mut outputs = Vec::new();
        for Batch { key, inputs } in batches {
            let mut balance = read.get(&key).copied().unwrap_or(0);
            let add = |deposit: &Deposit| {
                balance += deposit.amount;
                balance
            };
            outputs.push(inputs.iter().map(add).collect());
            balances.insert(key, balance);
        }
        Ok(outputs)
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let bank = Bank::default();
    let backend = bank.clone();
    let accounts = ServiceBuilder::new()
        .layer(PerKeyLayer::builder(|deposit: &Deposit| deposit.account).build()?)
        .layer(FerryLayer::builder().max_batch_size(64).build()?)
        .service_fn(move |batches| backend.clone().apply(batches));

    let replies: Vec<_> =
        (0..10_000).map(|n| accounts.submit(Deposit { account: n % 100, amount: 1 })).collect();
    for reply in replies {
        reply.await?;
    }
    assert!(bank.0.lock().unwrap().values().all(|balance| *balance == 100));
    println!("each of the 100 accounts holds its 100 deposits");
    Ok(())
}
