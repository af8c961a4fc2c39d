//! Random calls, made alike to the embedded store and to the memory store that defines the answers.

use fastrand::Rng;
use fenced_writer::store::{
    Catalog, Commit, Expiry, Loaded, Micros, Put, Registry, Row, Store, StoreError, Tables,
};
use fenced_writer::{CommitId, Fence, InputId, Key, MemoryStore};

use crate::harness::{commit_after, deletion_after, record, whole_log};

/// Some are prefixes of others, or hold the bytes that the index uses as marks.
const KEYS: [&str; 7] =
    ["", "a", "a\0", "a\u{1}", "ab", "\u{10ffff}", "a key too long to be inline"];
const TABLES: [&str; 2] = ["t", "t\0"];
const IDS: u64 = 400;
const ROWS: u64 = 24;

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Commit(Commit),
    Load(Key, Vec<InputId>),
    Read(Key, u64, usize),
    Keys(Option<Key>, usize),
    Pending(Option<Key>, usize),
    Advance(u64, Key, Fence),
    Register(Registry),
    Prune(Key, Expiry),
    Get(Key, Key, u64),
    Range(Key, Key, u64, usize),
    Put(Key, Key, Vec<Put>),
    Truncate(Key, Key, u64),
    Clear(Key),
}

impl Operation {
    /// A call that mostly fits what `oracle` holds.
    pub(crate) async fn draw(random: &mut Rng, oracle: &MemoryStore) -> Self {
        let (key, table) = (pick(random, &KEYS), pick(random, &TABLES));
        let (stored, registry) = (record(oracle, &key).await, oracle.registry().await.unwrap());
        let position = random.u64(..=stored.extent.fence.length + 1);
        let after = random.bool().then(|| key.clone());
        let mut ids: Vec<u64> = (0..random.u8(1..6)).map(|_| random.u64(..IDS)).collect();
        ids.sort_unstable();
        ids.dedup();
        match random.u8(..100) {
            0..34 => {
                Self::Commit(commit_after(&key, &stored, ids, [3, 40, 900][random.usize(..3)]))
            }
            34 => Self::Commit(commit_after(&key, &Default::default(), ids, 1)),
            35 => Self::Commit(deletion_after(&key, &stored)),
            36..44 => {
                Self::Load(key, (0..IDS).step_by(random.usize(1..9)).map(Into::into).collect())
            }
            44..52 => Self::Read(key, position, random.usize(..30)),
            52..54 => Self::Keys(after, random.usize(..9)),
            54..59 => Self::Pending(after, random.usize(..9)),
            59..68 => {
                let entry = oracle.read(&key, position, 1).await.unwrap().entries.pop();
                let mut fence =
                    entry.filter(|_| random.bool()).map_or(stored.extent.fence, |e| e.fence());
                fence.commit.0 ^= u64::from(random.u8(..8) == 0);
                Self::Advance(registry.generation, key, fence)
            }
            68 => {
                let views = if random.u8(..3) == 0 { "" } else { "views" }.into();
                Self::Register(Registry { generation: registry.generation + 1, views })
            }
            69..74 => {
                let (too_old, protected) = (Micros(random.u64(..=position)), Micros(position));
                Self::Prune(key, Expiry { too_old, keep_last: random.u64(..40), protected })
            }
            74..78 => Self::Get(table, key, random.u64(..ROWS)),
            78..84 => Self::Range(table, key, random.u64(..ROWS), random.usize(..9)),
            84..97 => {
                let mut puts = Vec::new();
                for index in random.choose_multiple(0..ROWS, ids.len()) {
                    let row = oracle.get(&table, &key, index).await.unwrap();
                    let expected = row.map(|row| row.fence).filter(|_| random.u8(..8) > 0);
                    let fence = Fence { length: position, commit: CommitId(random.u64(..)) };
                    let value = vec![index as u8; random.usize(..60)].into();
                    puts.push(Put { expected, row: Row { index, fence, value } });
                }
                Self::Put(table, key, puts)
            }
            97..99 => Self::Truncate(table, key, random.u64(..ROWS / 2)),
            _ => Self::Clear(table),
        }
    }

    /// The answer as text. A refusal is an answer, and any other error is not.
    pub(crate) async fn run(self, store: &(impl Catalog + Tables)) -> Result<String, StoreError> {
        fn shown<T: std::fmt::Debug>(answer: Result<T, StoreError>) -> Result<String, StoreError> {
            match answer {
                Err(StoreError::Refused) => Ok("refused".into()),
                answer => answer.map(|answer| format!("{answer:?}")),
            }
        }
        match self {
            Self::Commit(commit) => shown(store.commit(commit).await),
            Self::Load(key, ids) => shown(store.load(&key, &ids).await.map(|mut loaded| {
                loaded.entries.sort_by_key(|entry| entry.position);
                (loaded.record, loaded.entries.iter().map(brief).collect::<Vec<_>>())
            })),
            Self::Read(key, from, limit) => shown(
                store
                    .read(&key, from, limit)
                    .await
                    .map(|page| (page.record, page.entries.iter().map(brief).collect::<Vec<_>>())),
            ),
            Self::Keys(after, limit) => shown(store.keys(after.as_ref(), limit).await),
            Self::Pending(after, limit) => shown(store.pending(after.as_ref(), limit).await),
            Self::Advance(generation, key, to) => {
                shown(store.advance(generation, vec![(key, to)]).await)
            }
            Self::Register(registry) => shown(store.set_registry(registry).await),
            Self::Prune(key, expiry) => shown(store.prune(vec![key], expiry).await),
            Self::Get(table, key, index) => shown(store.get(&table, &key, index).await),
            Self::Range(table, key, from, limit) => {
                shown(store.range(&table, &key, from, limit).await)
            }
            Self::Put(table, key, puts) => {
                store.put(&table, &key, puts).await.into_iter().map(shown).collect()
            }
            Self::Truncate(table, key, floor) => shown(store.truncate(&table, &key, floor).await),
            Self::Clear(table) => shown(store.clear(&table, None).await),
        }
    }
}

fn pick(random: &mut Rng, names: &[&str]) -> Key {
    names[random.usize(..names.len())].into()
}

fn brief(entry: &fenced_writer::store::StoredEntry) -> impl std::fmt::Debug + use<> {
    let payload =
        (entry.payload.len(), entry.payload.first().copied(), entry.payload.last().copied());
    (entry.fence(), entry.time, entry.id.clone(), payload)
}

type Contents = (Vec<Loaded>, Vec<Vec<Row>>, Vec<Key>, Registry);

/// All that a store holds, but for its markers, which a crash may set back.
pub(crate) async fn contents(store: &(impl Catalog + Tables)) -> Contents {
    let (mut logs, mut rows) = (Vec::new(), Vec::new());
    for key in KEYS.map(Key::from) {
        let log = whole_log(store, &key).await;
        let ids: Vec<InputId> = log.entries.iter().map(|entry| entry.id.clone()).collect();
        let mut by_id = store.load(&key, &ids).await.unwrap();
        by_id.entries.sort_by_key(|entry| entry.position);
        assert!(by_id == log, "{key:?} has other entries by id than by position");
        logs.push(log);
        for table in TABLES.map(Key::from) {
            rows.push(store.range(&table, &key, 0, usize::MAX).await.unwrap());
        }
    }
    (logs, rows, store.keys(None, 99).await.unwrap(), store.registry().await.unwrap())
}
