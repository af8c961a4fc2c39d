//! Helping a log that cannot find one of its shards.

use std::path::Path;

use super::Outcome;
use crate::Error;
use crate::cores::fence::{Fence, Stage};
use crate::format::stored::{Address, ShardState, Stored};
use crate::format::twin::Twin;
use crate::format::{Identity, Point, segment_name};
use crate::recovery::{Located, Root, Survey};

/// A shard that can be found is left alone, so that these commands never make a second home.
async fn check_lost(root: &Root, shard: u32) -> Outcome {
    match Located::find(root, shard).await {
        Err(Error::Damaged(_)) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(found) => Err(format!("shard {shard} is not lost: it is in {}", found.home).into()),
    }
}

pub(super) async fn relocate(root: &Root, shard: u32, at: &Path) -> Outcome {
    check_lost(root, shard).await?;
    let (stay, _) = root.home_of(shard).await;
    let found = Located::find_from(root, shard, (stay, root.address_of(at)?)).await?;
    Ok(root.record(shard, found.stored.fence.stay, &found.home).await?)
}

/// Makes the source of a move the home again, when the target was lost after the switch was sent.
pub(super) async fn reinstate(root: &Root, shard: u32, apply: bool) -> Outcome {
    check_lost(root, shard).await?;
    let (_, home) = root.home_of(shard).await;
    let folder = root.place(&home)?.lock(shard, false).await?;
    let (mut stored, found) = ShardState::load(&folder).await?;
    if stored.fence.stage != Stage::Left || stored.identity != (Identity { log: root.id, shard }) {
        return Err(format!("shard {shard} was not lost in a move: see `reset`").into());
    }
    let end = Survey::take(&folder, &stored, u64::MAX).await?.end.offset;
    if !apply {
        let loss = format!("any offset from {end} on that {} gave out", stored.destination);
        let advice = "nothing was changed; add --apply to reinstate the shard";
        return Err(format!("{loss} would be lost and given out again; {advice}").into());
    }
    // The later stay makes the target's copy stale, should it turn up again.
    stored.fence = Fence { stay: stored.fence.stay + 1, stage: Stage::Home };
    let mut twin = Twin::open(&folder, ShardState::NAME, Some(&found)).await?;
    Ok(twin.write(&stored.encode()).await?)
}

pub(super) async fn reset(root: &Root, shard: u32, next: u64, apply: bool) -> Outcome {
    check_lost(root, shard).await?;
    if !apply {
        let loss = format!("shard {shard} would lose all its records and cursors");
        return Err(format!("{loss}; nothing was changed; add --apply to reset it").into());
    }
    let stay = root.home_of(shard).await.0 + 1;
    let folder = root.place(&Address::Inside)?.lock(shard, true).await?;
    let mut segment = 0;
    for number in folder.segments().await? {
        let name = segment_name(number);
        folder.rename(&name, &format!("{name}.{stay}.reset.cut")).await?;
        segment = number + 1;
    }
    let empty = ShardState {
        identity: Identity { log: root.id, shard },
        closed: true,
        first: next,
        live: segment..segment,
        synced: Point { segment, position: 0, offset: next },
        fence: Fence { stay, stage: Stage::Home },
        ..ShardState::default()
    };
    let found = Twin::find(&folder, ShardState::NAME).await?;
    Twin::open(&folder, ShardState::NAME, found.as_ref()).await?.write(&empty.encode()).await?;
    Ok(root.record(shard, stay, &Address::Inside).await?)
}
