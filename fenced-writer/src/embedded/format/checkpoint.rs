//! The checkpoint: how much of a shard's log its index holds.

use std::collections::BTreeMap;

use super::hash::Secret;
use super::item::{read_registry, write_registry};
use super::keys::PerTree;
use super::wire::{Input, Output, Parsed};
use crate::store::{Registry, Table};

/// Written last, and atomically with the heads, each time the index takes in a generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    /// The log and the shard of it that this index belongs to.
    pub(crate) owner: (u128, u64),
    pub(crate) secret: Secret,
    /// The index holds every record before this offset.
    pub(crate) offset: u64,
    /// The registry that the list of pending keys was made for.
    pub(crate) registry: Registry,
    /// The epoch of each table that was ever cleared.
    pub(crate) epochs: BTreeMap<Table, u64>,
    /// How many ingestions each tree has had. A tree that counts fewer is an older copy.
    pub(crate) stamps: PerTree<u64>,
    /// About how many bytes merging each tree in full would free.
    pub(crate) garbage: PerTree<u64>,
}

impl Checkpoint {
    /// The checkpoint of an empty index.
    pub(crate) fn new(log: u128, shard: u64) -> Self {
        Self {
            owner: (log, shard),
            secret: Secret(log),
            offset: 0,
            registry: Registry::default(),
            epochs: BTreeMap::new(),
            stamps: PerTree::default(),
            garbage: PerTree::default(),
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.extend(self.owner.0.to_le_bytes());
        out.number(self.owner.1);
        out.extend(self.secret.0.to_le_bytes());
        out.number(self.offset);
        write_registry(&mut out, &self.registry);
        for number in self.stamps.iter().chain(&self.garbage) {
            out.number(*number);
        }
        for (table, epoch) in &self.epochs {
            out.bytes(table.as_bytes());
            out.number(*epoch);
        }
        out
    }

    pub(crate) fn parse(bytes: &[u8]) -> Parsed<Self> {
        let input = &mut Input(bytes);
        let mut checkpoint = Self::new(wide(input)?, input.number()?);
        checkpoint.secret = Secret(wide(input)?);
        checkpoint.offset = input.number()?;
        checkpoint.registry = read_registry(input)?;
        for number in checkpoint.stamps.iter_mut().chain(&mut checkpoint.garbage) {
            *number = input.number()?;
        }
        while !input.is_empty() {
            checkpoint.epochs.insert(input.text()?.into(), input.number()?);
        }
        Ok(checkpoint)
    }
}

fn wide(input: &mut Input<'_>) -> Parsed<u128> {
    Ok(u128::from(input.word()?) | u128::from(input.word()?) << 64)
}
