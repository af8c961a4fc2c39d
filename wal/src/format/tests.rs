//! Fuzzes the decoders from behind their checksums, where random damage never gets.

use fastrand::Rng;
use testkit::seeds;

use super::frame::{self, HEADER_BYTES, Header};
use super::stored::{Address, Manifest, ShardState, Stored};
use super::{Identity, Point, segment_name, twin};
use crate::disk::Folder;
use crate::read::scan::{Limit, Scanner};
use crate::sim::SimDisk;
use crate::{Access, Batch, Error, Role};

fn mutate(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + rng.usize(1..9));
        match rng.u8(..5) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            2 => bytes[at..end].fill(0xff),
            3 => bytes[at..end].fill(0),
            _ => rng.fill(&mut bytes[at..end]),
        }
    }
    bytes
}

fn fuzz<T: Stored + PartialEq + std::fmt::Debug>(value: &T) {
    assert_eq!(T::decode(&value.encode()).as_ref(), Some(value));
    seeds::for_each(5000, |seed| {
        let bytes = mutate(&mut Rng::with_seed(seed), value.encode());
        if let Some(decoded) = T::decode(&bytes) {
            assert_eq!(T::decode(&decoded.encode()), Some(decoded));
        }
        assert_eq!(twin::unwrap(&[b"FERRYWAL", &bytes[..]].concat()), None);
    });
}

#[test]
fn fuzz_the_manifest() {
    let homes = [Address::Inside, Address::Directory("/mnt/ü".into()), Address::Target("b".into())];
    fuzz(&Manifest { id: 7, ready: true, homes: (0..).zip(homes).collect() });
}

#[test]
fn fuzz_the_state() {
    let synced = Point { segment: 4, position: 96, offset: 30 };
    let mut state = ShardState { life: 2, first: 9, live: 3..6, synced, ..ShardState::default() };
    state.cursors.register("mailer", Role::Consumer, 12);
    state.cursors.register("", Role::StableFrontier, 9);
    fuzz(&state);
}

/// Frames with true checksums, and now and then a wild count, length or offset.
fn forge(rng: &mut Rng) -> Vec<u8> {
    let (mut file, mut at) = (Vec::new(), Point::default());
    for _ in 0..rng.usize(1..5) {
        let records: Vec<_> = (0..rng.usize(1..4)).map(|_| vec![7; rng.usize(..20)]).collect();
        let mut body = records.concat();
        records.iter().for_each(|record| frame::put_length(&mut body, record));
        if rng.u8(..6) == 0 {
            body = mutate(rng, body);
        }
        let mut wild = |true_value: u64| match rng.u8(..30) {
            0 => u64::MAX - rng.u64(..2),
            1 => rng.u64(..),
            2 => rng.u64(..9),
            _ => true_value,
        };
        let (first, count, length) =
            (wild(at.offset), wild(records.len() as u64), wild(body.len() as u64));
        let (count, length, checksum) = (count as u32, length as u32, crc32fast::hash(&body));
        let header = Header { life: 1, first, synced: 0, count, length, checksum };
        file.extend(header.encode(Identity::default(), at).into_iter().chain(body));
        file.resize(frame::aligned(file.len() as u64) as usize, 0);
        at = Point { position: file.len() as u64, offset: at.offset + records.len() as u64, ..at };
    }
    file
}

#[test]
fn fuzz_frames() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (mut sound, mut refused) = (0, 0);
    seeds::for_each(5000, |seed| {
        let (disk, file) = (SimDisk::new(seed), forge(&mut Rng::with_seed(seed)));
        let limit =
            Limit { position: file.len() as u64, offset: u64::MAX, life: None, retained: 0 };
        disk.tamper(format!("shard/{}", segment_name(0)), Some(file));
        runtime.block_on(async {
            let folder = Folder::lock(&disk, "shard".as_ref(), false).await.unwrap();
            let scanner = Scanner::open(&folder, Identity::default(), 0, Access::Read);
            let (mut scanner, mut at) = (scanner.await.unwrap(), Point::default());
            while at.position < limit.position {
                let mut buffer = Vec::new();
                let read = scanner.read(at, limit, &mut buffer).await;
                assert!(buffer.capacity() <= limit.position as usize + HEADER_BYTES);
                let Ok(run) = read else {
                    assert!(matches!(read, Err(Error::Damaged(_))));
                    refused += 1;
                    return;
                };
                let batch = Batch::new(buffer.into(), &run, at.offset);
                assert!(batch.iter().map(|(offset, _)| offset).eq(at.offset..run.end.offset));
                assert!(batch.records().map(|it| it.data).eq(batch.iter().map(|(_, data)| data)));
                at = run.end;
            }
            sound += 1;
        });
    });
    assert!(seeds::is_replay() || (sound > 0 && refused > 0));
}
