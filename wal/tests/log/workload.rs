//! A seeded workload that remembers what it was promised, and checks a reopened log against that.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{join, join_all};
use wal::{Error, Log, Shard};

use crate::harness::read_all;

#[derive(Debug, Default)]
pub(crate) struct Promises(RefCell<Ledger>);

#[derive(Debug, Default)]
struct Ledger {
    /// Records that were acknowledged or read, by offset.
    known: BTreeMap<u64, Vec<u8>>,
    /// Groups whose fate is open until the next reopening, by id.
    in_doubt: BTreeSet<u64>,
    next_id: u64,
    /// The highest acknowledgement that was confirmed, and the highest that was sent.
    confirmed: u64,
    sent: u64,
}

/// Every record names its group, its place in it and the group's size.
fn group(id: u64, count: u8, length: usize) -> Vec<Vec<u8>> {
    let record = |index| [&id.to_le_bytes()[..], &[index, count], &vec![id as u8; length]].concat();
    (0..count).map(record).collect()
}

impl Promises {
    /// Three writers and a consumer, until they are done or the shard fails them.
    pub(crate) async fn work(&self, shard: &Shard, seed: u64, appends: usize) {
        let writers = (0..3).map(|writer| self.write(shard, seed * 3 + writer, appends));
        join(join_all(writers), self.consume(shard, appends)).await;
    }

    pub(crate) async fn write(&self, shard: &Shard, seed: u64, appends: usize) {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..appends {
            let id = {
                let mut ledger = self.0.borrow_mut();
                ledger.next_id += 1;
                let id = ledger.next_id;
                ledger.in_doubt.insert(id);
                id
            };
            // Few lengths, so that a new frame often ends just where a lost one did.
            let records = group(id, rng.u8(1..3), [2, 458, 458, 970, 2600][rng.usize(..5)]);
            let append = shard.append_group(&records);
            if rng.u8(..8) == 0 {
                drop(append);
                continue;
            }
            match append.await {
                Ok(first) => (first..).zip(records).for_each(|(at, data)| self.saw(at, &data)),
                Err(error) if error.may_be_durable() => {}
                Err(_) => drop(self.0.borrow_mut().in_doubt.remove(&id)),
            }
            if rng.u8(..6) == 0 {
                tokio::time::sleep(Duration::from_millis(rng.u64(..500))).await;
            }
        }
    }

    async fn consume(&self, shard: &Shard, rounds: usize) {
        let Ok(cursor) = shard.consumer("consumer").await else { return };
        let mut reader = cursor.reader();
        for _ in 0..rounds {
            let waited = tokio::time::timeout(Duration::from_secs(15), reader.wait()).await;
            let (Ok(Ok(true)), Ok(Some(batch))) = (waited, reader.next_batch().await) else {
                return;
            };
            batch.iter().for_each(|(offset, data)| self.saw(offset, data));
            let next = batch.offsets().end;
            self.0.borrow_mut().sent = next;
            if cursor.ack(next).await.is_ok() {
                self.0.borrow_mut().confirmed = next;
            }
        }
    }

    pub(crate) fn saw(&self, offset: u64, data: &[u8]) {
        let earlier = self.0.borrow_mut().known.insert(offset, data.to_vec());
        assert!(earlier.is_none_or(|earlier| earlier == data), "offset {offset} changed");
    }

    /// Checks a log that was just opened. An error means that a fault cut the check short.
    pub(crate) async fn check(&self, log: &Log) -> Result<(), Error> {
        let shard = log.shard(0);
        let (offsets, status) = (shard.offsets(), shard.status());
        let records = read_all(shard).await?;
        let mut ledger = self.0.borrow_mut();
        let end = ledger.known.last_key_value().map_or(0, |(offset, _)| offset + 1);
        assert!(offsets.end >= end, "acknowledged records were lost: {offsets:?}, not ..{end}");
        assert!(offsets.start <= ledger.sent, "unconsumed records were trimmed");
        let position = status.cursors.first().map_or(0, |cursor| cursor.position);
        assert!((ledger.confirmed..=ledger.sent).contains(&position), "the cursor is wrong");
        assert!(records.iter().map(|(offset, _)| *offset).eq(offsets), "offsets are not dense");
        let mut seen = BTreeSet::new();
        for (at, (offset, data)) in records.iter().enumerate() {
            let id = u64::from_le_bytes(data[..8].try_into().unwrap());
            let (index, count) = (usize::from(data[8]), data[9]);
            assert!(seen.insert((id, index)), "a record is there twice");
            let whole = group(id, count, data.len() - 10);
            let found = records[at - index..].iter().map(|(_, data)| data).take(whole.len());
            assert!(found.eq(&whole), "the group at {offset} is not whole");
            match ledger.known.insert(*offset, data.clone()) {
                Some(known) => assert!(known == *data, "offset {offset} changed"),
                None => assert!(ledger.in_doubt.contains(&id), "a lost or refused record is back"),
            }
        }
        ledger.in_doubt.clear();
        Ok(())
    }
}
