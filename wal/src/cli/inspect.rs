//! The commands that change nothing.

use std::io::Write;

use super::Outcome;
use crate::format::Identity;
use crate::read::scan::Scanner;
use crate::recovery::{Located, Root, Survey};
use crate::shard::State;
use crate::{Access, Batch, Error, Log, Result, Role, Status};

/// The shard as an opening would find it, and how much of that is known to be synced.
async fn examine(root: &Root, shard: u32, depth: u64) -> Result<(State, u64)> {
    let Located { folder, home, mut stored, .. } = Located::find(root, shard).await?;
    let Survey { segments, end, synced, .. } = Survey::take(&folder, &stored, depth).await?;
    stored.synced = end;
    Ok((State::new(folder, home, stored, segments, Log::builder().settings), synced.offset))
}

/// The part of a damaged shard that can still be printed.
async fn before_damage(root: &Root, shard: u32) -> Result<State> {
    let Located { folder, home, mut stored, .. } = Located::find(root, shard).await?;
    let (Survey { segments, end, .. }, _) = super::repair::sound_prefix(&folder, &stored).await?;
    stored.synced = end;
    Ok(State::new(folder, home, stored, segments, Log::builder().settings))
}

/// Reports on every shard, going on past those that fail.
async fn each_shard<W: Write>(
    root: &Root,
    depth: u64,
    out: &mut W,
    report: impl Fn(&State, &mut W) -> Outcome,
) -> Outcome {
    let mut failed = 0;
    for shard in 0..root.shards {
        write!(out, "shard {shard}: ")?;
        match examine(root, shard, depth).await {
            Ok((state, _)) => report(&state, out)?,
            Err(error) => {
                failed += 1;
                writeln!(out, "{error}")?;
            }
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(format!("{failed} of {} shards cannot be read", root.shards).into()),
    }
}

pub(super) async fn status(root: &Root, out: &mut impl Write) -> Outcome {
    each_shard(root, 0, out, |state, out| {
        let Status { offsets, retained_bytes, disk_bytes, cursors, held_by, moving, .. } =
            Status::of(state);
        writeln!(out, "offsets {offsets:?}, {retained_bytes} bytes in use of {disk_bytes}")?;
        writeln!(out, "  in {}", state.folder.path().display())?;
        for cursor in cursors {
            match cursor.role {
                Role::Consumer => write!(out, "  consumer {:?}", cursor.name)?,
                Role::Materialiser => write!(out, "  materialiser {:?}", cursor.name)?,
                Role::StableFrontier => write!(out, "  stable frontier")?,
            }
            writeln!(out, " at {}, lag {}", cursor.position, cursor.lag)?;
        }
        if let Some(moving) = moving {
            writeln!(out, "  a move to {} has begun", moving.to)?;
        }
        if let Some(holder) = held_by {
            writeln!(out, "  the trim is held back by {holder}")?;
        }
        Ok(())
    })
    .await
}

pub(super) async fn verify(root: &Root, out: &mut impl Write) -> Outcome {
    each_shard(root, u64::MAX, out, |state, out| {
        Ok(writeln!(out, "offsets {:?} are sound", state.offsets())?)
    })
    .await
}

pub(super) async fn dump(
    root: &Root,
    shard: u32,
    from: Option<u64>,
    limit: Option<u64>,
    out: &mut impl Write,
) -> Outcome {
    let (state, synced, damage) = match examine(root, shard, 0).await {
        Ok((state, synced)) => (state, synced, Ok(())),
        Err(damage @ Error::Damaged(_)) => {
            (before_damage(root, shard).await?, u64::MAX, Err(damage))
        }
        Err(error) => return Err(error.into()),
    };
    let identity = Identity { log: root.id, shard };
    let mut next = from.unwrap_or(state.first);
    let end = next.saturating_add(limit.unwrap_or(u64::MAX));
    let mut hint = None;
    while let Some(extent) = state
        .locate(next, hint)
        .map_err(|it| damage.clone().err().unwrap_or(it))?
        .filter(|_| next < end)
    {
        let (start, mut buffer) = (extent.start, Vec::new());
        let mut scanner =
            Scanner::open(&extent.folder, identity, start.segment, Access::Read).await?;
        let run = scanner.read(start, extent.limit, &mut buffer).await?;
        hint = Some(run.end);
        let batch = Batch::new(buffer.into(), &run, next);
        for (offset, record) in batch.iter().take_while(|(offset, _)| *offset < end) {
            writeln!(out, "{offset}\t{}", record.escape_ascii())?;
            next = offset + 1;
        }
    }
    if next > synced {
        eprintln!("ferry-wal: records from {synced} on may not be durable until the log is opened");
    }
    Ok(damage?)
}
