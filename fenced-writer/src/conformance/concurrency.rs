//! The checks of [`Store`] that need calls to overlap, or to be cut short.

use std::time::Duration;

use futures::FutureExt;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use super::log::Expected;
use crate::store::{Commit, Store, StoreError};

const MOMENT: Duration = Duration::from_millis(1);

/// Tasks of their own, so that on a multi-thread runtime they really race.
pub(super) async fn contending_writers(store: &impl Store) {
    let mut writers = JoinSet::new();
    for seed in 0..4 {
        writers.spawn(contend(store.clone(), seed));
    }
    let mut acknowledged: Vec<Commit> = writers.join_all().await.concat();
    acknowledged.sort_by_key(|commit| commit.expected);
    let mut log = Expected::new("store/contended");
    for commit in acknowledged {
        assert_eq!(commit.expected, log.fence(), "two commits on one fence were acknowledged");
        log.landed(commit);
    }
    assert!(!log.entries.is_empty(), "every commit was refused");
    log.assert_stored(store).await;
}

/// Commits pairs of entries, and checks that each read shows whole commits.
async fn contend(store: impl Store, seed: u64) -> Vec<Commit> {
    let (mut log, mut acknowledged) = (Expected::seeded("store/contended", seed), Vec::new());
    for _ in 0..100 {
        let seen = log.fence().length;
        let page = store.read(&log.key, seen, 2).await.unwrap();
        let length = page.record.extent.fence.length;
        let agree = length % 2 == 0 && page.entries.is_empty() == (length == seen);
        assert!(agree, "a read from {seen} showed part of a commit: {page:?}");
        log.record = page.record;
        let commit =
            log.commit([length, length + 1].map(|position| format!("{position} by {seed}")));
        match store.commit(commit.clone()).await {
            Ok(()) => acknowledged.push(commit),
            Err(StoreError::Refused) => sleep(MOMENT).await,
            Err(error) => panic!("a contended commit gave {error:?}"),
        }
    }
    acknowledged
}

pub(super) async fn dropped_commits(store: &impl Store) {
    let mut log = Expected::new("store/dropped");
    for polls in 1..=8 {
        let ids = ["a", "b", "rival"].map(|id| format!("{id} {polls}"));
        let (dropped, rival) = (log.commit(&ids[..2]), log.commit(&ids[2..]));
        let mut call = Box::pin(store.commit(dropped.clone()));
        for _ in 0..polls {
            if call.as_mut().now_or_never().is_some() {
                break;
            }
            yield_now().await;
        }
        drop(call);

        // The dropped commit may yet land, so a rival for its fence decides the matter.
        let decided = async {
            while store.commit(rival.clone()).await.is_err() {
                if store.load(&log.key, &[]).await.unwrap().record != log.record {
                    return dropped;
                }
                sleep(MOMENT).await;
            }
            rival
        };
        let winner = timeout(Duration::from_secs(30), decided).await;
        log.landed(winner.expect("a dropped commit blocks its key"));
        log.assert_stored(store).await;
    }
}
