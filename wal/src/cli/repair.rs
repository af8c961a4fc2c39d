//! Cutting damage out of a shard, on request, and keeping what is cut.

use std::io::Write;
use std::ops::Range;

use clap::ValueEnum;

use super::Outcome;
use crate::cores::fence::{Fence, Stage};
use crate::disk::Folder;
use crate::format::stored::{ShardState, Stored};
use crate::format::{Point, segment_name, segment_number};
use crate::read::scan::{Limit, RUN_BYTES, Scanner};
use crate::recovery::{self, Located, Root, Survey};
use crate::shard::{Segment, Segments};
use crate::{Access, Error, Result};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Keep {
    /// Keep what is before the damage. The offsets after it will be given out again.
    Older,
    /// Keep the segments after the damage, as if the rest had been trimmed.
    Newer,
}

struct Plan {
    repaired: ShardState,
    lost: Range<u64>,
    /// The frames that are kept, if the shard's end is cut.
    kept: Option<Survey>,
}

pub(super) async fn run(root: &Root, keep: Keep, apply: bool, out: &mut impl Write) -> Outcome {
    let (mut planned, mut beyond_repair) = (Vec::new(), 0);
    for shard in 0..root.shards {
        let located = match Located::find(root, shard).await {
            Err(Error::Damaged(damage)) => {
                writeln!(
                    out,
                    "shard {shard}: {damage}\n  no cut helps: see `relocate`, `reinstate` and `reset`"
                )?;
                beyond_repair += 1;
                continue;
            }
            located => located?,
        };
        let Located { folder, stored, .. } = &located;
        match Survey::take(folder, stored, u64::MAX).await {
            Ok(_) => writeln!(out, "shard {shard}: sound")?,
            Err(Error::Damaged(damage)) => {
                writeln!(out, "shard {shard}: {damage}")?;
                let plan = match keep {
                    Keep::Older => keep_older(folder, stored).await?,
                    Keep::Newer => keep_newer(folder, stored).await?,
                };
                describe(&plan, stored, out)?;
                planned.push((located, plan));
            }
            Err(error) => return Err(error.into()),
        }
    }
    if !apply && !planned.is_empty() {
        return Err("nothing was changed; add --apply to cut".into());
    }
    for (located, plan) in planned {
        carry_out(&located, plan).await?;
        writeln!(out, "cut; the bytes are kept in {}", located.folder.path_of("*.cut").display())?;
    }
    if beyond_repair > 0 {
        Err(format!("{beyond_repair} shards were not repaired").into())
    } else {
        Ok(())
    }
}

fn describe(plan: &Plan, stored: &ShardState, out: &mut impl Write) -> Outcome {
    let Plan { lost, kept, .. } = plan;
    if lost.is_empty() {
        return Ok(writeln!(out, "  no record is known to be lost")?);
    }
    writeln!(out, "  offsets {lost:?} would be lost: {} records", lost.end - lost.start)?;
    for (name, _, position) in stored.cursors.iter() {
        if kept.is_some() && position > lost.start {
            writeln!(out, "  cursor {name:?} would go back from {position} to {}", lost.start)?;
        } else if position < lost.end {
            let missed = lost.end - position.max(lost.start);
            writeln!(out, "  cursor {name:?} has not acknowledged {missed} of them")?;
        }
    }
    Ok(())
}

/// `None` if the segment is missing.
async fn open(folder: &Folder, stored: &ShardState, number: u64) -> Result<Option<Scanner>> {
    match Scanner::open(folder, stored.identity, number, Access::Read).await {
        Err(Error::Damaged(_)) => Ok(None),
        opened => opened.map(Some),
    }
}

async fn first_offset(folder: &Folder, stored: &ShardState, number: u64) -> Result<Option<u64>> {
    let Some(mut scanner) = open(folder, stored, number).await? else { return Ok(None) };
    Ok(scanner.header(0).await?.map(|header| header.first))
}

async fn keep_older(folder: &Folder, stored: &ShardState) -> Result<Plan> {
    let (mut kept, mut life) = sound_prefix(folder, stored).await?;
    let mut written = stored.synced.offset;
    for number in folder.segments().await?.into_iter().filter(|it| *it >= kept.end.segment) {
        let Some(mut scanner) = open(folder, stored, number).await? else { continue };
        let search = scanner.search(0, |_, header| {
            life = life.max(header.life);
            if header.life >= stored.life {
                written = written.max(header.first + u64::from(header.count));
            }
        });
        search.await?;
    }
    let mut repaired = stored.clone();
    if kept.end.offset <= stored.first {
        let empty = Point { segment: stored.live.end, position: 0, offset: stored.first };
        (kept.end, kept.synced, repaired.live.start) = (empty, empty, empty.segment);
    }
    let end = kept.end;
    repaired.live.end = end.segment + u64::from(end.position > 0);
    (repaired.synced, repaired.closed, repaired.life) = (end, true, stored.life.max(life));
    repaired.cursors.clamp(end.offset);
    Ok(Plan { repaired, lost: end.offset..written, kept: Some(kept) })
}

/// The frames from the oldest segment's start to the first flaw, and the last one's life.
pub(super) async fn sound_prefix(folder: &Folder, stored: &ShardState) -> Result<(Survey, u32)> {
    let first = first_offset(folder, stored, stored.live.start).await?;
    let offset = first.unwrap_or(0).min(stored.first);
    let mut end = Point { segment: stored.live.start, position: 0, offset };
    let (mut segments, mut life, mut buffer) = (Segments::new(end.segment), 0, Vec::new());
    for number in stored.live.clone() {
        let Some(mut scanner) = open(folder, stored, number).await? else { break };
        let size = scanner.file.size().await?;
        segments.push(Segment::new(size));
        let mut at = Point { segment: number, position: 0, offset: end.offset };
        let limit = Limit { position: size, offset: u64::MAX, life: None, retained: stored.first };
        'segment: loop {
            let run = match scanner.read(at, limit, &mut buffer).await {
                Err(Error::Damaged(_)) => break,
                run => run?,
            };
            if run.frames.is_empty() {
                segments.mark(at);
                (at, end) = (run.end, run.end);
            }
            for (start, header) in run.frames {
                // What an earlier life left past its end.
                if header.life < life || (start >= stored.synced && header.life < stored.life) {
                    break 'segment;
                }
                segments.mark(start);
                (life, at) = (header.life, header.end(start));
                end = at;
            }
        }
        if at.position == 0 {
            break;
        }
    }
    Ok((Survey { segments, end, synced: stored.synced.min(end), strays: Vec::new() }, life))
}

async fn keep_newer(folder: &Folder, stored: &ShardState) -> Result<Plan> {
    let mut repaired = stored.clone();
    while let Err(error) = Survey::take(folder, &repaired, u64::MAX).await {
        let Error::Damaged(damage) = error else { return Err(error) };
        let name = damage.file.file_name().and_then(|name| name.to_str());
        let Some(number) = name.and_then(segment_number).filter(|it| *it < stored.synced.segment)
        else {
            let reason = "the damage reaches the newest segment, so only --keep older can cut it";
            return Err(Error::Invalid(reason.into()));
        };
        repaired.live.start = number + 1;
        let first = match (number + 1, 0) == (stored.synced.segment, stored.synced.position) {
            true => Some(stored.synced.offset),
            false => first_offset(folder, stored, number + 1).await?,
        };
        repaired.first = repaired.first.max(first.unwrap_or(0));
    }
    Ok(Plan { lost: stored.first..repaired.first, repaired, kept: None })
}

/// Sets the bytes aside before the state disowns them, so a crash here only means repairing again.
async fn carry_out(located: &Located, Plan { mut repaired, kept, .. }: Plan) -> Result<()> {
    let Located { folder, stored, .. } = located;
    let mut twin = located.reassert().await?;
    // The stay names this repair, and makes a move's copy of the records that are cut stale.
    let stay = stored.fence.stay + 1;
    let aside = |number, from: u64| format!("{}.{stay}.from-{from}.cut", segment_name(number));
    if let Some(kept) = &kept {
        recovery::rewrite(folder, stored.identity, kept).await?;
        if kept.end.position > 0 {
            copy_tail(folder, kept.end, &aside(kept.end.segment, kept.end.position)).await?;
        }
    }
    for number in folder.segments().await? {
        if number >= stored.live.start && !repaired.live.contains(&number) {
            folder.rename(&segment_name(number), &aside(number, 0)).await?;
        }
    }
    folder.sync().await?;
    repaired.fence = Fence { stay, stage: Stage::Home };
    twin.write(&repaired.encode()).await
}

async fn copy_tail(folder: &Folder, from: Point, name: &str) -> Result<()> {
    let mut source = folder.open(&segment_name(from.segment), Access::Read).await?;
    let mut copy = folder.open(name, Access::Create).await?;
    let (mut buffer, mut done) = (vec![0; RUN_BYTES], 0);
    while let count @ 1.. = source.read(&mut buffer, from.position + done).await? {
        copy.write(&buffer[..count], done).await?;
        done += count as u64;
    }
    copy.sync().await
}
