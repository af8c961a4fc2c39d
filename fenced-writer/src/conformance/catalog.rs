//! The checks of [`Catalog`].

use bytes::Bytes;
use futures::future::join_all;

use super::log::Expected;
use super::{assert_refused, odd_keys, sole_winner};
use crate::store::{Catalog, Expiry, Micros, Registry};
use crate::{Fence, Key};

/// Checks what [`Catalog`] promises. It changes the registry, and leaves it without views.
///
/// # Panics
///
/// At the first broken promise.
pub async fn catalog(store: &impl Catalog) {
    run!(store;
        keys_in_byte_order,
        registry_is_compared_and_set,
        nothing_pending_without_views,
        markers,
        pending_pages,
        new_generation_resets_markers,
        deleted_keys,
        pruning_by_age_and_count,
        pruning_keeps_the_record,
        pruning_waits_for_views,
    );
}

const NEVER: Micros = Micros(i64::MAX as u64);
const EVERYTHING: Expiry = Expiry { too_old: NEVER, keep_last: 0, protected: NEVER };

async fn keys_in_byte_order(store: &impl Catalog) {
    let keys = write_odd_keys(store, "catalog/keys/").await;
    for limit in [1, 7, usize::MAX] {
        let page = async |after: Option<Key>| store.keys(after.as_ref(), limit).await.unwrap();
        assert_eq!(all_pages("catalog/keys/", limit, page).await, keys);
    }
    assert_eq!(store.keys(None, 0).await.unwrap(), []);
}

async fn registry_is_compared_and_set(store: &impl Catalog) {
    let current = store.registry().await.unwrap().generation;
    let registry = |generation, n: u8| Registry { generation, views: vec![n, 0, 0xff].into() };
    assert_refused(store.set_registry(registry(current, 0)).await, "the same generation");
    assert_refused(store.set_registry(registry(current + 2, 0)).await, "a skipped generation");
    let verdicts = join_all((0..4).map(|n| store.set_registry(registry(current + 1, n)))).await;
    let winner = sole_winner(verdicts) as u8;
    assert_eq!(store.registry().await.unwrap(), registry(current + 1, winner));
}

async fn nothing_pending_without_views(store: &impl Catalog) {
    set_views(store, "").await;
    Expected::new("catalog/no-views").write(store, ["a"]).await;
    assert_eq!(store.pending(None, 10).await.unwrap(), []);
}

async fn markers(store: &impl Catalog) {
    let generation = set_views(store, "view").await;
    let mut log = Expected::new("catalog/marker");
    log.write_singly(store, 3).await;
    let advance =
        async |fence| store.advance(generation, vec![("catalog/marker".into(), fence)]).await;
    assert_eq!(marker(store, &log.key).await, Some(0));

    let (first, second) = (log.entries[0].fence(), log.entries[1].fence());
    let past_the_end = Fence { length: 4, ..log.fence() };
    for foreign in [Fence { length: 2, ..first }, Fence { length: 3, ..first }, past_the_end] {
        advance(foreign).await.unwrap();
        assert_eq!(marker(store, &log.key).await, Some(0), "{foreign:?} is not in the log");
    }
    advance(second).await.unwrap();
    advance(first).await.unwrap();
    assert_eq!(marker(store, &log.key).await, Some(2), "a marker only rises");

    let (settled, prepared) = (log.fence(), log.commit(["prepared before the advance"]));
    advance(settled).await.unwrap();
    assert_eq!(marker(store, &log.key).await, None);
    log.land(store, prepared).await;
    advance(settled).await.unwrap();
    assert_eq!(marker(store, &log.key).await, Some(3), "an old mark hides no later commit");

    store.advance(generation, vec![("catalog/absent".into(), settled)]).await.unwrap();
    Expected::new("catalog/absent").assert_stored(store).await;
    log.assert_stored(store).await;
}

async fn pending_pages(store: &impl Catalog) {
    let generation = set_views(store, "view").await;
    let keys = write_odd_keys(store, "catalog/pending/").await;
    let mut marks = Vec::new();
    for key in keys.iter().step_by(2) {
        marks.push((key.clone(), store.read(key, 0, 0).await.unwrap().record.extent.fence));
    }
    store.advance(generation, marks).await.unwrap();
    let unsettled: Vec<Key> = keys.into_iter().skip(1).step_by(2).collect();
    for limit in [1, 5, usize::MAX] {
        let page = async |after: Option<Key>| {
            let page = store.pending(after.as_ref(), limit).await.unwrap();
            page.into_iter().map(|pending| pending.key).collect()
        };
        assert_eq!(all_pages("catalog/pending/", limit, page).await, unsettled);
    }
}

async fn new_generation_resets_markers(store: &impl Catalog) {
    set_views(store, "").await;
    let mut log = Expected::new("catalog/generation");
    log.write_singly(store, 2).await;
    let old = set_views(store, "one").await;
    assert_eq!(marker(store, &log.key).await, Some(0), "a key from before the first view");
    let marks = vec![(log.key.clone(), log.fence())];
    store.advance(old, marks.clone()).await.unwrap();

    let new = set_views(store, "one, two").await;
    assert_refused(store.advance(old, marks).await, "an advance under an old generation");
    assert_eq!(marker(store, &log.key).await, Some(0));
    store.advance(new, vec![(log.key.clone(), log.entries[0].fence())]).await.unwrap();
    assert_eq!(marker(store, &log.key).await, Some(1), "the old marker counts for nothing");
}

async fn deleted_keys(store: &impl Catalog) {
    let generation = set_views(store, "view").await;
    let mut log = Expected::new("catalog/deleted");
    let is_listed = async || {
        let keys = store.keys(Some(&"catalog/delete".into()), 1).await.unwrap();
        keys == [Key::from("catalog/deleted")]
    };
    log.write(store, ["a"]).await;
    store.advance(generation, vec![(log.key.clone(), log.fence())]).await.unwrap();
    log.delete(store).await;
    assert!(!is_listed().await);
    assert!(marker(store, &log.key).await.is_some(), "views must hear of a deletion");
    store.advance(generation, vec![(log.key.clone(), log.fence())]).await.unwrap();
    assert_eq!(marker(store, &log.key).await, None);
    log.write(store, ["a"]).await;
    assert!(is_listed().await);
}

async fn pruning_by_age_and_count(store: &impl Catalog) {
    set_views(store, "").await;
    let mut log = Expected::new("catalog/prune");
    log.write_singly(store, 10).await;
    let by_age = Expiry { too_old: Micros(3), keep_last: i64::MAX as u64, protected: NEVER };
    let by_count = Expiry { too_old: Micros(0), keep_last: 6, protected: NEVER };
    let protected = Expiry { protected: Micros(7), ..EVERYTHING };
    for (expiry, first) in [(by_age, 2), (by_count, 4), (protected, 6)] {
        assert_eq!(prune(store, &log.key, expiry).await, 2, "{expiry:?}");
        log.pruned(first);
        log.assert_stored(store).await;
        assert_eq!(prune(store, &log.key, expiry).await, 0);
    }
    assert_eq!(store.load(&log.key, &[5.into()]).await.unwrap().entries, []);
    assert_refused(store.commit(log.commit([6_u64])).await, "a retained id");
    log.write(store, [5_u64]).await;
    log.assert_stored(store).await;
}

async fn pruning_keeps_the_record(store: &impl Catalog) {
    set_views(store, "").await;
    let mut log = Expected::new("catalog/prune-all");
    log.write(store, 0..500_u64).await;
    // The floor may fall within a commit, and a commit made before it rose must not lower it.
    assert_eq!(
        prune(store, &log.key, Expiry { too_old: Micros(0), keep_last: 9, protected: NEVER }).await,
        491
    );
    let prepared = log.commit(["prepared before pruning"]);
    log.pruned(491);
    log.assert_stored(store).await;
    assert_eq!(prune(store, &log.key, EVERYTHING).await, 9);
    log.pruned(500);
    log.assert_stored(store).await;
    assert_eq!(store.keys(Some(&"catalog/prune-al".into()), 1).await.unwrap(), [log.key.clone()]);
    log.land(store, prepared).await;
    log.assert_stored(store).await;
}

async fn pruning_waits_for_views(store: &impl Catalog) {
    let generation = set_views(store, "view").await;
    let mut log = Expected::new("catalog/prune-views");
    log.write_singly(store, 4).await;
    assert_eq!(prune(store, &log.key, EVERYTHING).await, 0);
    store.advance(generation, vec![(log.key.clone(), log.entries[1].fence())]).await.unwrap();
    assert_eq!(prune(store, &log.key, EVERYTHING).await, 2);
    log.pruned(2);

    store.advance(generation, vec![(log.key.clone(), log.fence())]).await.unwrap();
    set_views(store, "view, new view").await;
    assert_eq!(prune(store, &log.key, EVERYTHING).await, 0, "a new view lacks everything");
    log.assert_stored(store).await;
    set_views(store, "").await;
}

async fn set_views(store: &impl Catalog, views: &'static str) -> u64 {
    let generation = store.registry().await.unwrap().generation + 1;
    store.set_registry(Registry { generation, views: Bytes::from(views) }).await.unwrap();
    generation
}

/// The key's marker, if it is pending.
async fn marker(store: &impl Catalog, key: &Key) -> Option<u64> {
    let just_before = Key::from(&key[..key.len() - 1]);
    let page = store.pending(Some(&just_before), 100).await.unwrap();
    page.into_iter().find(|pending| pending.key == *key).map(|pending| pending.marker)
}

async fn prune(store: &impl Catalog, key: &Key, expiry: Expiry) -> u64 {
    let mut entries = 0;
    loop {
        let pruned = store.prune(vec!["catalog/absent".into(), key.clone()], expiry).await.unwrap();
        entries += pruned.entries;
        if !pruned.more {
            return entries;
        }
    }
}

/// Returns the keys in order.
async fn write_odd_keys(store: &impl Catalog, prefix: &str) -> Vec<Key> {
    let mut keys = odd_keys(prefix);
    join_all(keys.iter().map(async |key| Expected::new(key).write(store, ["a"]).await)).await;
    keys.sort();
    keys
}

/// Pages through everything, and returns the keys with `prefix`.
async fn all_pages<F>(prefix: &str, limit: usize, page: impl Fn(Option<Key>) -> F) -> Vec<Key>
where
    F: Future<Output = Vec<Key>>,
{
    let mut all: Vec<Key> = Vec::new();
    loop {
        let keys = page(all.last().cloned()).await;
        let count = keys.len();
        assert!(count <= limit, "a page of {count} keys, past the limit of {limit}");
        all.extend(keys);
        assert!(all.is_sorted_by(|a, b| a < b), "keys out of byte order");
        if count < limit {
            all.retain(|key| key.starts_with(prefix));
            return all;
        }
    }
}
