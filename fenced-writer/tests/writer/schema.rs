//! Two schema versions side by side, as in a rolling deploy.

use fenced_writer::{Error, FencedWriter, Write};
use serde::{Deserialize, Serialize};

use crate::harness::Got::{New, Replay};
use crate::harness::*;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    balance: i64,
    writes: u32,
}

fn newer(store: &TestStore) -> FencedWriter<TestStore, Account, i64, Outcome> {
    let counted = |account: &mut Account, amount: &i64, at| {
        account.writes += 1;
        step(&mut account.balance, amount, at)
    };
    let upgrade =
        FencedWriter::builder(store.clone(), counted).schema(2, |older| match older.version() {
            0 => Ok(Account { balance: older.decode()?, writes: 0 }),
            version => Err(format!("version {version} was never released").into()),
        });
    upgrade.build().unwrap()
}

#[tokio::test]
async fn a_new_writer_upgrades_and_the_old_one_then_keeps_off() {
    let store = store();
    let (old, new) = (accounts(&store), newer(&store));
    got(send(&old, "a", 5).await);
    assert_eq!(new.state(KEY).await.unwrap(), Some(Account { balance: 5, writes: 0 }));
    assert_eq!(got(send(&new, "a", 5).await), Replay(0, Ok(5)));
    assert_eq!(got(send(&old, "b", 1).await), New(1, Ok(6)), "reading upgrades nothing");

    assert_eq!(got(send(&new, "c", 1).await), New(2, Ok(7)));
    for _cached_then_not in 0..2 {
        assert_fails!(send(&old, "d", 1).await, Error::NewerSchema { stored: 2, ours: 0 });
    }
    assert_fails!(old.state(KEY).await, Error::NewerSchema { .. });
    assert_fails!(old.entries(KEY, 0, 1).await, Error::NewerSchema { .. });
    assert_fails!(old.delete(KEY).await, Error::NewerSchema { .. });
    assert_eq!(new.state(KEY).await.unwrap(), Some(Account { balance: 7, writes: 1 }));
    assert_eq!(got(old.into_lanes().submit(Write::new("bob", "a", 1)).await), New(0, Ok(1)));
}

#[tokio::test]
async fn a_failed_upgrade_is_an_error_for_its_key() {
    let store = store();
    let between = builder(&store).schema(1, |older| Ok(older.decode()?)).build().unwrap();
    got(send(&between, "a", 5).await);
    let error = send(&newer(&store), "b", 1).await.unwrap_err().to_string();
    assert!(error.ends_with("from version 1 failed: version 1 was never released"), "{error}");
    assert_eq!(between.state(KEY).await.unwrap(), Some(5));
}
