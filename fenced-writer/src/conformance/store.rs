//! The checks of [`Store`].

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::concurrency::{contending_writers, dropped_commits};
use super::log::Expected;
use super::{assert_refused, odd_keys, sole_winner};
use crate::InputId;
use crate::limits::{MAX_COMMIT_ENTRIES, MAX_ID_BYTES, MAX_INPUT_BYTES, MAX_STATE_BYTES};
use crate::store::{Loaded, Store};

/// Checks what [`Store`] promises.
///
/// # Panics
///
/// At the first broken promise.
pub async fn store(store: &impl Store) {
    run!(store;
        commits_read_back,
        stale_fences,
        fences_name_commits,
        duplicate_ids,
        racing_commits,
        dropped_commits,
        contending_writers,
        neighbours_are_independent,
        pages,
        odd_and_long_keys,
        odd_and_long_ids,
        largest_commits,
        deletion,
        turns,
    );
}

async fn commits_read_back(store: &impl Store) {
    let mut log = Expected::new("store/read-back");
    assert_eq!(store.load(&log.key, &["a".into()]).await.unwrap(), Loaded::default());
    log.assert_stored(store).await;
    log.write(store, ["a", "b"]).await;
    log.write(store, ["c"]).await;
    log.assert_stored(store).await;

    let loaded = store.load(&log.key, &["b".into(), "absent".into(), "b".into()]).await.unwrap();
    assert!(!loaded.entries.is_empty() && loaded.entries.iter().all(|e| *e == log.entries[1]));
    assert_eq!(store.load(&log.key, &[]).await.unwrap().entries, []);
}

async fn stale_fences(store: &impl Store) {
    let mut log = Expected::new("store/stale");
    let create = log.commit(["x"]);
    log.write(store, ["a"]).await;
    let update = log.commit(["y"]);
    log.write(store, ["b"]).await;
    assert_refused(store.commit(create).await, "a second create");
    assert_refused(store.commit(update).await, "a stale fence");

    let mut ahead = log.clone();
    let unsent = ahead.commit(["c"]);
    ahead.landed(unsent);
    assert_refused(store.commit(ahead.commit(["d"])).await, "a fence past the log");
    ahead.key = "store/stale/absent".into();
    assert_refused(store.commit(ahead.commit(["d"])).await, "an update of an absent key");
    Expected::new(ahead.key).assert_stored(store).await;
    log.assert_stored(store).await;
}

async fn fences_name_commits(store: &impl Store) {
    let mut log = Expected::new("store/restored");
    log.write(store, ["a"]).await;
    let mut commit = log.commit(["b"]);
    commit.expected.commit.0 ^= 1;
    assert_refused(store.commit(commit).await, "the right length from another commit");
    log.assert_stored(store).await;
}

async fn duplicate_ids(store: &impl Store) {
    let mut log = Expected::new("store/ids");
    log.write(store, ["a", "b"]).await;
    log.write(store, ["c"]).await;
    assert_refused(store.commit(log.commit(["new", "a", "newer"])).await, "a known id");
    log.assert_stored(store).await;
    // The refused commit's other ids are still free, and ids belong to their key.
    log.write(store, ["new", "newer"]).await;
    Expected::new("store/ids/other").write(store, ["a"]).await;
    log.assert_stored(store).await;
}

async fn racing_commits(store: &impl Store) {
    // The first round races to create the key.
    let mut log = Expected::new("store/race");
    for round in 0..4 {
        let mut commits: Vec<_> = (0..8).map(|n| log.commit([round * 8 + n])).collect();
        let verdicts = join_all(commits.iter().map(|commit| store.commit(commit.clone()))).await;
        log.landed(commits.swap_remove(sole_winner(verdicts)));
        log.assert_stored(store).await;
    }
}

async fn neighbours_are_independent(store: &impl Store) {
    let neighbour = async |n: u64| {
        let mut log = Expected::new(format!("store/neighbour/{n}"));
        let stale = log.commit(["b"]);
        log.write(store, ["a"]).await;
        match n % 3 {
            0 => assert_refused(store.commit(stale).await, "a stale fence"),
            1 => assert_refused(store.commit(log.commit(["b", "a"])).await, "a known id"),
            _ => log.write(store, ["b"]).await,
        }
        log.assert_stored(store).await;
    };
    join_all((0..90).map(neighbour)).await;
}

async fn pages(store: &impl Store) {
    let mut log = Expected::new("store/pages");
    log.write(store, 0..3_u64).await;
    log.write(store, 3..300_u64).await;
    log.write_singly(store, 2).await;
    for (from, limit) in [(0, 1), (1, 4), (255, 2), (299, usize::MAX), (301, 1)] {
        let page = store.read(&log.key, from, limit).await.unwrap().entries;
        assert!((1..=limit).contains(&page.len()), "{} entries from {from}", page.len());
        assert_eq!(page, log.entries[from as usize..][..page.len()]);
    }
    for (from, limit) in [(0, 0), (302, 5), (u64::MAX, usize::MAX)] {
        let page = store.read(&log.key, from, limit).await.unwrap();
        assert_eq!(page, Loaded { record: log.record.clone(), entries: Vec::new() });
    }
}

async fn odd_and_long_keys(store: &impl Store) {
    let keys = odd_keys("store/odd/").into_iter().chain(["".into()]);
    let mut logs: Vec<_> = keys.map(Expected::new).collect();
    for (n, log) in (0..).zip(&mut logs) {
        log.write(store, [0, n + 1_u64]).await;
    }
    join_all(logs.iter().map(|log| log.assert_stored(store))).await;
}

async fn odd_and_long_ids(store: &impl Store) {
    let mut log = Expected::new(odd_keys("store/long-ids/").pop().unwrap());
    let mut long = [0; MAX_ID_BYTES];
    fastrand::Rng::with_seed(2).fill(&mut long);
    let mut twin = long;
    twin[MAX_ID_BYTES - 1] ^= 1;
    let ids: [&[u8]; 9] = [b"\0", b"\0\0", b"\xff", b"\xff\xfe", b"a", b"A", b"a ", &long, &twin];
    for id in ids {
        log.write(store, [InputId::from(id)]).await;
    }
    assert_refused(store.commit(log.commit([long])).await, "a known long id");
    log.assert_stored(store).await;
}

async fn largest_commits(store: &impl Store) {
    let mut log = Expected::new("store/large");
    log.write(store, 0..MAX_COMMIT_ENTRIES as u64).await;
    let mut commit = log.commit(["a", "b", "c"]);
    commit.record.state = Bytes::from(vec![1; MAX_STATE_BYTES]);
    for (entry, short) in commit.entries.iter_mut().zip([1, 1, 0]) {
        entry.payload = Bytes::from(vec![entry.position as u8; 2 * MAX_INPUT_BYTES - short]);
    }
    log.land(store, commit).await;
    log.write(store, ["d"]).await;
    log.assert_stored(store).await;
}

async fn deletion(store: &impl Store) {
    let mut log = Expected::new("store/deleted");
    let late_create = log.commit(["x"]);
    log.write(store, ["a", "b"]).await;
    let (late_update, late_deletion) = (log.commit(["y"]), log.deletion());
    log.delete(store).await;
    assert_refused(store.commit(late_create).await, "a create from before the deletion");
    assert_refused(store.commit(late_update).await, "a commit from before the deletion");
    assert_eq!(store.load(&log.key, &["a".into()]).await.unwrap().entries, []);
    log.assert_stored(store).await;

    log.write(store, ["b", "c"]).await;
    assert_refused(store.commit(late_deletion).await, "a stale deletion");
    assert_refused(store.commit(log.commit(["b"])).await, "an id of the new life");
    log.assert_stored(store).await;
}

async fn turns(store: &impl Store) {
    let mut log = Expected::new("store/turns");
    for id in ["on an absent key", "on a written key"] {
        let turn = store.exclusive(&log.key).await.unwrap();
        assert_eq!(turn.load(&log.key, &[]).await.unwrap().record, log.record);
        log.write(&turn, [id]).await;
    }
    // An abandoned turn holds nobody up, and in a turn the fence still decides.
    drop(store.exclusive(&log.key).await.unwrap());
    let stale = log.commit(["stale"]);
    let commit = log.commit(["after an abandoned turn"]);
    // The turn may take a moment to end.
    let deadline = Instant::now() + Duration::from_secs(10);
    while let Err(error) = store.commit(commit.clone()).await {
        assert!(Instant::now() < deadline, "a commit after an abandoned turn gave {error:?}");
        sleep(Duration::from_millis(10)).await;
    }
    log.landed(commit);
    let turn = store.exclusive(&log.key).await.unwrap();
    turn.load(&log.key, &[]).await.unwrap();
    assert_refused(turn.commit(stale).await, "a stale fence in a turn");
    drop(turn);
    log.assert_stored(store).await;
}
