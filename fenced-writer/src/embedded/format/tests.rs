//! The format's golden bytes, and its parsers on arbitrary ones.

use std::fmt::Write;

use super::block::{Address, Entries, Entry};
use super::checkpoint::Checkpoint;
use super::hash::{Fingerprint, Place, Secret};
use super::head::{Cell, Head, Marker, Shelf, ShelfName, Summary, Value};
use super::item::{self, Freed, Item};
use super::keys::{BLOCKS, HEADS, IDS, ItemKey, Parts};
use super::reaper::Reaper;
use super::wire::{Input, Parsed};
use crate::store::{Micros, Registry};
use crate::{CommitId, Extent, Fence, Key};

const FENCE: Fence = Fence { length: 300, commit: CommitId(0xc0) };

fn head() -> Head {
    let summary = Summary {
        extent: Extent {
            origin: 1,
            floor: Fence { length: 2, commit: CommitId(0xf1) },
            fence: FENCE,
        },
        time: Micros(1000),
        version: 3,
        marker: Marker { generation: 4, length: 5 },
        oldest: Micros(994),
        bytes: 7,
    };
    Head { summary, state: Value::from(b"state") }
}

fn entry(position: u64) -> Entry<'static> {
    Entry { position, commit: FENCE.commit, time: Micros(1000), id: b"id", payload: b"payload" }
}

fn name() -> ShelfName {
    ShelfName { table: "t".into(), epoch: 1, key: "k".into() }
}

fn record() -> Vec<u8> {
    let (mut out, freed) = (Vec::new(), Freed { entries: 2, bytes: 9 });
    let mut entries = Vec::new();
    item::write_entries(&mut entries, &[entry(299).to_stored()]);
    item::write_log(&mut out, "k", &head(), freed, item::List::rest(&mut Input(&entries)).unwrap());
    let shelf = Shelf { floor: 1, end: 3, last: FENCE, bytes: 4 };
    let row = item::RowItem { index: 2, fence: FENCE, value: b"row" };
    item::write_rows(&mut out, &name(), &shelf, Freed::default(), [row].into_iter());
    item::write_clear(&mut out, &"t".into(), 2);
    item::write_registry_change(&mut out, &Registry { generation: 5, views: "v".into() });
    out
}

fn block() -> Vec<u8> {
    let mut out = Vec::new();
    entry(298).push(&mut out, true);
    entry(299).push(&mut out, false);
    out
}

fn checkpoint() -> Checkpoint {
    let mut checkpoint = Checkpoint { secret: Secret(3), offset: 200, ..Checkpoint::new(1, 2) };
    checkpoint.registry = Registry { generation: 5, views: "v".into() };
    (checkpoint.stamps[1], checkpoint.garbage[8]) = (6, 7);
    checkpoint.epochs.insert("t".into(), 8);
    checkpoint
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

fn samples() -> Vec<Vec<u8>> {
    let id = Secret(1 << 100 | 1).fingerprint("k", b"id");
    vec![
        record(),
        block(),
        checkpoint().to_bytes(),
        written(|out| head().write(out)),
        written(|out| Address { position: 298, block_end: 300 }.write(out)),
        written(|out| Cell { fence: Fence::START, value: Value::from(b"row") }.write(out)),
        ItemKey::new(BLOCKS, "k").number(300).to_vec(),
        ItemKey::new(IDS, "k").fingerprint(id).to_vec(),
        ItemKey::default().set_shelf(&name()).number(0).to_vec(),
    ]
}

/// Stores written by earlier releases hold these bytes. A change needs a new format version.
#[test]
fn the_bytes_of_format_1_stand() {
    let mut shown = String::new();
    for sample in samples() {
        sample.iter().for_each(|byte| write!(shown, "{byte:02x}").unwrap());
        shown.push('\n');
    }
    for place in ["", "alice", "bob", "7"].map(Place::of) {
        write!(shown, "{}/{} ", place.shard(64), place.tree().0).unwrap();
    }
    assert_eq!(shown.trim(), include_str!("golden-1.txt").trim(), "\n{shown}");
}

#[test]
fn what_is_written_is_read_back() {
    assert_eq!(Checkpoint::parse(&checkpoint().to_bytes()), Ok(checkpoint()));
    assert_eq!(Head::parse(&written(|out| head().write(out))), Ok(head()));
    assert_eq!(Entries::of(&block()).unwrap().at(299), Ok(entry(299)));
    let id = Secret(1).fingerprint("k", b"id");
    assert_eq!(Fingerprint::from_bytes(id.to_bytes()), id);
}

#[test]
fn item_keys_sort_as_their_parts_do() {
    let mut texts = ["", "\0", "a", "a\0", "a\u{1}", "ab", "b", "é", "\u{10ffff}"].map(Key::from);
    texts.sort();
    let numbers = [0, 1, 255, 256, 1 << 32, u64::MAX];
    let item = |text: &Key, number| ItemKey::new(HEADS, text).number(number).to_vec();
    let items: Vec<_> = texts.iter().flat_map(|text| numbers.map(|n| item(text, n))).collect();
    assert!(items.is_sorted_by(|a, b| a < b));
    let mut parts = Parts::of(items.last().unwrap());
    assert_eq!((parts.text(), parts.number()), (Ok(texts[8].clone()), Ok(u64::MAX)));
}

#[test]
fn a_floor_reaps_only_its_own_key_and_only_below_itself() {
    let mut reaper = Reaper::default();
    let mut keeps_block = |key, end: Option<u64>| {
        let mut item = ItemKey::new(BLOCKS, key);
        end.map(|end| item.number(end));
        reaper.keeps(&item, &[10])
    };
    let items = [("a", None), ("a", Some(10)), ("a", Some(11)), ("ab", Some(1))];
    assert_eq!(items.map(|(key, end)| keeps_block(key, end)), [true, false, true, true]);
}

#[test]
fn no_bytes_make_a_parser_panic() {
    fn parse_all(bytes: &[u8]) -> Parsed<()> {
        let _ = (Checkpoint::parse(bytes), Head::parse(bytes), Address::parse(bytes));
        let _ =
            (Cell::parse_row(0, bytes), Entries::of(bytes).and_then(|mut all| all.at(u64::MAX)));
        let _ =
            (Parts::of(bytes).text(), Parts(bytes).number(), Reaper::default().keeps(bytes, bytes));
        let mut input = Input(bytes);
        while !input.is_empty() {
            Item::read(&mut input)?;
        }
        Ok(())
    }
    let samples = samples();
    assert_eq!(parse_all(&samples[0]), Ok(()));
    testkit::seeds::for_each(3000, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.u8(1..4) {
            let at = random.usize(..=bytes.len());
            let end = random.usize(at..=bytes.len().min(at + 2));
            bytes.splice(
                at..end,
                vec![[0, 0xff, random.u8(..)][random.usize(..3)]; random.usize(..11)],
            );
        }
        let _ = parse_all(&bytes);
    });
}
