//! The two values kept in twins: the log's manifest and each shard's state.

use std::fmt;
use std::ops::Range;

use bytes::{Buf, BufMut};

use super::twin::{self, Found, Twin};
use super::{Identity, Point};
use crate::cores::cursors::{Cursors, Role};
use crate::cores::fence::{Fence, Stage};
use crate::disk::Folder;
use crate::{Error, Result};

pub(crate) const MAX_ADDRESS_BYTES: usize = 1024;

/// A value that lives in the twin of this name.
pub(crate) trait Stored: Sized {
    const NAME: &str;

    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Option<Self>;

    /// Changes nothing. `None` if neither copy is whole.
    async fn find(folder: &Folder) -> Result<Option<(Self, Found)>> {
        let Some(found) = Twin::find(folder, Self::NAME).await? else { return Ok(None) };
        let value = Self::decode(&found.value);
        Ok(Some((value.ok_or_else(|| Self::damaged(folder, "its contents make no sense"))?, found)))
    }

    async fn load(folder: &Folder) -> Result<(Self, Found)> {
        Self::find(folder).await?.ok_or_else(|| Self::lost(folder))
    }

    fn lost(folder: &Folder) -> Error {
        Self::damaged(folder, "both copies are missing or fail their checksums")
    }

    fn damaged(folder: &Folder, reason: &'static str) -> Error {
        Error::damaged(folder.path_of(&twin::names(Self::NAME)[0]), reason)
    }
}

/// Where a shard's directory is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Address {
    /// In the log's own directory.
    #[default]
    Inside,
    /// In this other directory of the log's disk.
    Directory(String),
    /// At the `Target` of this name.
    Target(String),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Inside => "the log's directory",
            Self::Directory(text) | Self::Target(text) => text,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub(crate) id: u128,
    /// False until every shard has been made; until then the log holds nothing.
    pub(crate) ready: bool,
    /// The last known home of each shard, and the stay that began there.
    pub(crate) homes: Vec<(u64, Address)>,
}

impl Stored for Manifest {
    const NAME: &str = "manifest";

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u128_le(self.id);
        out.put_u8(self.ready.into());
        out.put_u32_le(self.homes.len() as u32);
        for (stay, address) in &self.homes {
            out.put_u64_le(*stay);
            put_address(&mut out, address);
        }
        out
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let id = rest.try_get_u128_le().ok()?;
        let ready = rest.try_get_u8().ok()? != 0;
        let count = rest.try_get_u32_le().ok()?;
        let homes = (0..count).map(|_| Some((take_u64(rest)?, take_address(rest)?)));
        let homes = homes.collect::<Option<_>>()?;
        (count > 0 && rest.is_empty()).then_some(Self { id, ready, homes })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShardState {
    pub(crate) identity: Identity,
    /// Rises at every opening. Past `synced`, only frames of this life count.
    pub(crate) life: u32,
    /// Nothing was written past `synced`.
    pub(crate) closed: bool,
    /// The first retained offset.
    pub(crate) first: u64,
    /// The segments that must exist.
    pub(crate) live: Range<u64>,
    /// Everything before this is known to be durable.
    pub(crate) synced: Point,
    pub(crate) fence: Fence,
    /// Where the shard is going or has gone, if the fence says so.
    pub(crate) destination: Address,
    pub(crate) cursors: Cursors,
    /// For a home outside the log's directory, the path of that directory.
    pub(crate) owner: String,
}

impl ShardState {
    /// The most that this state can grow to without a new cursor.
    pub(crate) fn reserved_bytes(&self) -> usize {
        self.encode().len() + 2 * MAX_ADDRESS_BYTES
    }
}

impl Stored for ShardState {
    const NAME: &str = "state";

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u128_le(self.identity.log);
        out.put_u32_le(self.identity.shard);
        out.put_u32_le(self.life);
        out.put_u8(self.closed.into());
        let Point { segment, position, offset } = self.synced;
        for number in [self.first, self.live.start, self.live.end, segment, position, offset] {
            out.put_u64_le(number);
        }
        out.put_u64_le(self.fence.stay);
        out.put_u8(match self.fence.stage {
            Stage::Home => 0,
            Stage::Copying | Stage::Fenced => 1,
            Stage::Left => 2,
            Stage::Arriving => 3,
        });
        put_address(&mut out, &self.destination);
        out.put_u32_le(self.cursors.iter().len() as u32);
        for (name, role, position) in self.cursors.iter() {
            out.put_u8(match role {
                Role::Consumer => 0,
                Role::Materialiser => 1,
                Role::StableFrontier => 2,
            });
            out.put_u64_le(position);
            put_text(&mut out, name);
        }
        if !self.owner.is_empty() {
            put_text(&mut out, &self.owner);
        }
        out
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let log = rest.try_get_u128_le().ok()?;
        let stages = [Stage::Home, Stage::Copying, Stage::Left, Stage::Arriving];
        let mut state = Self {
            identity: Identity { log, shard: rest.try_get_u32_le().ok()? },
            life: rest.try_get_u32_le().ok()?,
            closed: rest.try_get_u8().ok()? != 0,
            first: take_u64(rest)?,
            live: take_u64(rest)?..take_u64(rest)?,
            synced: Point {
                segment: take_u64(rest)?,
                position: take_u64(rest)?,
                offset: take_u64(rest)?,
            },
            fence: Fence { stay: take_u64(rest)?, stage: take_one_of(rest, &stages)? },
            destination: take_address(rest)?,
            cursors: Cursors::default(),
            owner: String::new(),
        };
        for _ in 0..rest.try_get_u32_le().ok()? {
            let roles = [Role::Consumer, Role::Materialiser, Role::StableFrontier];
            let (role, position) = (take_one_of(rest, &roles)?, take_u64(rest)?);
            state.cursors.register(&take_text(rest)?, role, position);
        }
        if !rest.is_empty() {
            state.owner = take_text(rest)?;
        }
        let Self { live, synced, .. } = &state;
        let in_live = live.contains(&synced.segment)
            || (live.start <= live.end && synced.segment == live.end && synced.position == 0);
        (rest.is_empty() && in_live && state.first <= synced.offset).then_some(state)
    }
}

fn put_address(out: &mut Vec<u8>, address: &Address) {
    let (kind, text) = match address {
        Address::Inside => (0, ""),
        Address::Directory(path) => (1, path.as_str()),
        Address::Target(name) => (2, name.as_str()),
    };
    out.put_u8(kind);
    put_text(out, text);
}

fn take_address(rest: &mut &[u8]) -> Option<Address> {
    match (rest.try_get_u8().ok()?, take_text(rest)?) {
        (0, _) => Some(Address::Inside),
        (1, path) => Some(Address::Directory(path)),
        (2, name) => Some(Address::Target(name)),
        _ => None,
    }
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    out.put_u16_le(text.len() as u16);
    out.put_slice(text.as_bytes());
}

fn take_text(rest: &mut &[u8]) -> Option<String> {
    let length = rest.try_get_u16_le().ok()?;
    String::from_utf8(rest.split_off(..usize::from(length))?.to_vec()).ok()
}

fn take_u64(rest: &mut &[u8]) -> Option<u64> {
    rest.try_get_u64_le().ok()
}

fn take_one_of<T: Copy>(rest: &mut &[u8], choices: &[T]) -> Option<T> {
    choices.get(usize::from(rest.try_get_u8().ok()?)).copied()
}
