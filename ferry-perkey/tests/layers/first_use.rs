//! Programs as users write them: no turbofish, no alias, and errors through `?`.

use std::assert_matches;
use std::io;
use std::time::Duration;

use ferry::{Error, Ferry, FerryLayer};
use ferry_perkey::{Batch, PerKey, PerKeyLayer};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

struct Transfer {
    account: u64,
    amount: i64,
}

impl Transfer {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }
}

#[derive(Clone, Copy)]
struct Db;

impl Db {
    async fn fetch(self, ids: Vec<u64>) -> io::Result<Vec<String>> {
        Ok(ids.iter().map(|id| format!("user {id}")).collect())
    }

    async fn apply(self, account: u64, transfers: Vec<Transfer>) -> Result<Vec<i64>, BoxError> {
        if account == 0 {
            return Err("no such account".into());
        }
        Ok(transfers.iter().map(|transfer| transfer.amount).collect())
    }
}

#[tokio::test]
async fn the_first_example_works_as_written() -> Result<(), BoxError> {
    let db = Db;
    let users = FerryLayer::builder()
        .max_batch_size(64)
        .max_delay(Duration::ZERO)
        .max_in_flight(4)
        .max_queued(10_000)
        .build()?
        .layer(service_fn(move |ids: Vec<u64>| db.fetch(ids)));
    let user = users.submit(7).await?;
    assert_eq!(user, "user 7");

    let accounts = PerKeyLayer::builder(|t: &Transfer| t.account)
        .max_batch_weight(1 << 20, |t: &Transfer| t.bytes())
        .build()?
        .layer(service_fn(move |b: Batch<u64, Transfer>| db.apply(b.key, b.inputs)));
    assert_eq!(accounts.submit(Transfer { account: 1, amount: 5 }).await?, 5);

    accounts.drain().await;
    accounts.close();
    assert_matches!(accounts.submit(Transfer { account: 1, amount: 5 }).await, Err(Error::Closed));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn services_from_a_service_builder_can_be_named_and_spawned() -> Result<(), BoxError> {
    struct App {
        users: Ferry<u64, String, io::Error>,
        accounts: PerKey<u64, Transfer, i64, BoxError>,
    }
    let app = App {
        users: ServiceBuilder::new()
            .layer(FerryLayer::builder().build()?)
            .service_fn(|ids| Db.fetch(ids)),
        accounts: ServiceBuilder::new()
            .layer(PerKeyLayer::builder(|t: &Transfer| t.account).build()?)
            .service_fn(|b: Batch<u64, Transfer>| Db.apply(b.key, b.inputs)),
    };
    let task = tokio::spawn(async move {
        assert_eq!(app.users.clone().oneshot(7).await?, "user 7");
        app.accounts.clone().oneshot(Transfer { account: 0, amount: 5 }).await?;
        Ok::<_, BoxError>(())
    });
    assert_eq!(task.await?.unwrap_err().to_string(), "the batch failed: no such account");
    Ok(())
}
