//! The `ferry-wal` command. It is here, and not in its binary, to keep recovery's parts private.

mod homes;
mod inspect;
mod repair;

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::recovery::Root;
use crate::{Error, Log, executor};
use repair::Keep;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Inspects, repairs and moves a write-ahead log that no process has open.
#[derive(Parser)]
#[command(name = "ferry-wal", version)]
struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show each shard's offsets, sizes and cursors, and who holds its trim back.
    Status {
        /// The log's directory.
        log: PathBuf,
    },
    /// Read and check every record. Exits with 1 if any shard is damaged.
    Verify {
        /// The log's directory.
        log: PathBuf,
    },
    /// Print records, one a line: the offset, a tab, and the bytes with backslash escapes.
    Dump {
        /// The log's directory.
        log: PathBuf,
        /// Which shard.
        #[arg(long, default_value_t = 0)]
        shard: u32,
        /// The first offset, instead of the first retained one.
        #[arg(long)]
        from: Option<u64>,
        /// Print no more records than this.
        #[arg(long)]
        limit: Option<u64>,
    },
    /// Say what cutting the damage out would lose. Changes nothing without --apply.
    Repair {
        /// The log's directory.
        log: PathBuf,
        /// Which side of the damage to keep.
        #[arg(long, value_enum, default_value_t = Keep::Older)]
        keep: Keep,
        /// Cut. The bytes that are cut are kept beside the segments, in files ending in `.cut`.
        #[arg(long)]
        apply: bool,
    },
    /// Tell the log where a moved shard is now, after its directory was renamed or remounted.
    Relocate {
        /// The log's directory.
        log: PathBuf,
        /// Which shard.
        #[arg(long, default_value_t = 0)]
        shard: u32,
        /// The directory that holds the shard's own.
        #[arg(long)]
        at: PathBuf,
    },
    /// Go back to a move's source, after its target was lost at the switch. Needs --apply.
    Reinstate {
        /// The log's directory.
        log: PathBuf,
        /// Which shard.
        #[arg(long, default_value_t = 0)]
        shard: u32,
        /// Give up whatever was appended at the target.
        #[arg(long)]
        apply: bool,
    },
    /// Replace a shard whose directory or state is lost with an empty one. Needs --apply.
    Reset {
        /// The log's directory.
        log: PathBuf,
        /// Which shard.
        #[arg(long, default_value_t = 0)]
        shard: u32,
        /// The offset of its next record. Choose one above any that it gave out.
        #[arg(long, value_parser = clap::value_parser!(u64).range(..1 << 63))]
        next: u64,
        /// Give up its records and cursors. Segments that are left are kept as `.cut` files.
        #[arg(long)]
        apply: bool,
    },
    /// Move a shard to another directory, or resume or abandon such a move.
    Move {
        /// The log's directory.
        log: PathBuf,
        /// Which shard.
        #[arg(long, default_value_t = 0)]
        shard: u32,
        /// The directory to make the shard's own in.
        #[arg(long, required_unless_present = "abandon")]
        to: Option<PathBuf>,
        /// Give up the move that has begun.
        #[arg(long, conflicts_with = "to")]
        abandon: bool,
    },
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let outcome = executor::run_here(run(Args::parse().command, &mut out));
    let flushed = out.flush().map_err(Into::into);
    match outcome.and(flushed) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read the output has seen enough.
        Err(e) if e.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("ferry-wal: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command, out: &mut impl Write) -> Outcome {
    match command {
        Command::Status { log } => inspect::status(&lock(&log, 0).await?, out).await,
        Command::Verify { log } => inspect::verify(&lock(&log, 0).await?, out).await,
        Command::Dump { log, shard, from, limit } => {
            inspect::dump(&lock(&log, shard).await?, shard, from, limit, out).await
        }
        Command::Repair { log, keep, apply } => {
            repair::run(&lock(&log, 0).await?, keep, apply, out).await
        }
        Command::Relocate { log, shard, at } => {
            homes::relocate(&lock(&log, shard).await?, shard, &at).await
        }
        Command::Reinstate { log, shard, apply } => {
            homes::reinstate(&lock(&log, shard).await?, shard, apply).await
        }
        Command::Reset { log, shard, next, apply } => {
            homes::reset(&lock(&log, shard).await?, shard, next, apply).await
        }
        Command::Move { log, shard, to, .. } => {
            // Opening would make a log where there is none.
            drop(lock(&log, shard).await?);
            let log = Log::open(log).await?;
            match to {
                Some(to) => move_shard(&log, shard, &to, out).await?,
                None => log.shard(shard as usize).abandon_move().await?,
            }
            Ok(log.close().await?)
        }
    }
}

/// Locks an existing log that has this shard.
async fn lock(log: &Path, shard: u32) -> Outcome<Root> {
    // Locking would leave a lock file in a directory that was named by mistake.
    let is_ours = |name| log.join(name).exists();
    if !["manifest.a", "manifest.b", "lock"].into_iter().any(is_ours) {
        return Err(Error::Invalid(format!("{} holds no log", log.display())).into());
    }
    let root = Root::open(Log::builder(), log, false).await?;
    if shard >= root.shards {
        return Err(format!("there is no shard {shard}: the log has {}", root.shards).into());
    }
    Ok(root)
}

async fn move_shard(log: &Log, index: u32, to: &Path, out: &mut impl Write) -> Outcome {
    let shard = log.shard(index as usize);
    let mut moving = pin!(shard.move_to(to));
    loop {
        if let Ok(moved) = tokio::time::timeout(Duration::from_secs(1), &mut moving).await {
            moved?;
            return Ok(writeln!(out, "shard {index} is in {}", to.display())?);
        }
        let status = shard.status();
        if let Some(progress) = status.moving.filter(|_| io::stderr().is_terminal()) {
            eprintln!("copied up to offset {} of {}", progress.copied, status.offsets.end);
        }
    }
}
