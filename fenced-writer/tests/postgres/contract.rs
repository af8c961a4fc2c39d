//! The conformance suites on every path to a server, and agreement with the memory store.

use fenced_writer::store::{Catalog, Expiry, Micros, Put, Registry, Row, Store, Tables};
use fenced_writer::{Fence, InputId, Key, MemoryStore, PostgresStore, conformance};

use crate::harness::{SERVER, commit, deletion, patient, pool, store};

async fn conforms(store: PostgresStore) {
    conformance::store(&store).await;
    conformance::catalog(&store).await;
    conformance::tables(&store).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn conforms_directly() {
    conforms(store("direct").await).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and pgbouncer"]
async fn conforms_through_pgbouncer() {
    let url = SERVER.url_at(SERVER.pgbouncer(3));
    conforms(patient("pooled").connect(url).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn conforms_on_a_single_connection_under_repeatable_read() {
    let url = SERVER.url() + "?options=-c%20default_transaction_isolation=repeatable%5C%20read";
    conforms(patient("single").with_pool(pool(&url, 1)).await.unwrap()).await;
}

#[test]
#[ignore = "needs PostgreSQL"]
fn answers_random_calls_as_the_memory_store_does() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    testkit::seeds::for_each(3, |seed| {
        runtime.block_on(async {
            let (ours, reference) = (store(&format!("random {seed}")).await, MemoryStore::new());
            let (mut random, mut fences) = (fastrand::Rng::with_seed(seed), vec![Fence::START]);
            for _ in 0..600 {
                random_call(&ours, &reference, &mut random, &mut fences).await;
            }
        });
    });
}

/// Makes one call of both stores, with a fence that is current, stale or another key's.
async fn random_call(
    ours: &PostgresStore,
    reference: &MemoryStore,
    random: &mut fastrand::Rng,
    fences: &mut Vec<Fence>,
) {
    macro_rules! both {
        ($method:ident($($argument:expr),*)) => {{
            let got = format!("{:?}", ours.$method($($argument),*).await);
            let expected = format!("{:?}", reference.$method($($argument),*).await);
            assert_eq!(got, expected, "{}", stringify!($method));
        }};
    }
    let names = ["", "a", "a\0"].map(Key::from);
    let (key, table) = (&names[random.usize(..3)], &names[random.usize(..2)]);
    let current = reference.load(key, &[]).await.unwrap().record.extent.fence;
    let fence = if random.u8(..4) == 0 { fences[random.usize(..fences.len())] } else { current };
    let generation = reference.registry().await.unwrap().generation;
    let ids: Vec<InputId> =
        (0..random.u64(1..4)).map(|n| (3 * random.u64(..9) + n).into()).collect();
    let (index, limit) = (random.u64(..6), random.usize(..4));
    let (after, position) = (random.bool().then_some(key), random.u64(..=current.length));

    match random.u8(..20) {
        0..=5 => {
            let next = match random.u8(..12) {
                0 => deletion(key, fence),
                _ => commit(key, fence, ids.clone()),
            };
            fences.extend(next.entries.iter().map(|entry| entry.fence()));
            both!(commit(next.clone()));
        }
        6 => both!(load(key, &ids)),
        7 => both!(read(key, position, limit)),
        8 => both!(keys(after, limit)),
        9 | 10 => both!(pending(after, limit)),
        11 | 12 => both!(advance(generation + index / 5, vec![(key.clone(), fence)])),
        13 if random.bool() => {
            let views = if index == 0 { "" } else { "views" }.into();
            let registry = Registry { generation: generation + limit as u64 % 2, views };
            both!(set_registry(registry.clone()));
        }
        13 | 14 => {
            let protected = Micros(random.u64(..=2 * current.length));
            let expiry = Expiry { too_old: Micros(position), keep_last: index, protected };
            both!(prune(names.to_vec(), expiry));
        }
        15 | 16 => {
            let stored = reference.get(table, key, index).await.unwrap().map(|row| row.fence);
            let expected = [stored, stored, None, Some(fence)][limit];
            let put = Put { expected, row: Row { index, fence, value: "value".into() } };
            both!(put(table, key, vec![put.clone()]));
        }
        17 => both!(get(table, key, index)),
        18 => both!(range(table, key, index / 2, limit)),
        _ if limit == 0 => both!(clear(table, None)),
        _ => both!(truncate(table, key, index)),
    }
}
