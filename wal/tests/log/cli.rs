//! The `ferry-wal` command.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use wal::Log;

use crate::harness::{assert_holds, fill};

/// A closed log of 12 records, three to a segment, with a consumer at 1 and another at 9.
struct Closed(TempDir);

impl Closed {
    async fn new() -> Self {
        let closed = Self(tempfile::tempdir().unwrap());
        let log = closed.open().await;
        let cursors = [log.shard(0).consumer("slow").await, log.shard(0).consumer("fast").await];
        fill(log.shard(0), 12).await;
        for (cursor, next) in cursors.into_iter().zip([1, 9]) {
            cursor.unwrap().ack(next).await.unwrap();
        }
        log.shard(1).append_group(&["plain", "tab\tand\nnewline", "last"]).await.unwrap();
        log.close().await.unwrap();
        closed
    }

    async fn open(&self) -> Log {
        Log::builder().shards(2).segment_bytes(4096).open(self.0.path().join("log")).await.unwrap()
    }

    /// Whether it succeeded, and all that it printed.
    fn run(&self, arguments: &str) -> (bool, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ferry-wal"));
        let output = command.args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    #[track_caller]
    fn expect(&self, arguments: &str, success: bool, phrases: &[&str]) {
        let (succeeded, text) = self.run(arguments);
        assert!(succeeded == success && phrases.iter().all(|it| text.contains(it)), "{text}");
    }

    fn segment(&self, number: u64) -> PathBuf {
        self.0.path().join(format!("log/shard-0000/{number:016}.seg"))
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = fs::read_dir(self.0.path().join("log/shard-0000")).unwrap();
        entries
            .map(|entry| entry.unwrap().path())
            .map(|it| (it.clone(), fs::read(it).unwrap()))
            .collect()
    }

    /// Damages offset 7.
    fn damage(&self) {
        let mut bytes = fs::read(self.segment(2)).unwrap();
        bytes[1500] ^= 1;
        fs::write(self.segment(2), bytes).unwrap();
    }
}

#[tokio::test]
async fn status_verify_and_dump_change_nothing() {
    let log = Closed::new().await;
    let before = log.files();
    let lines =
        ["offsets 1..12", "consumer \"fast\" at 9, lag 3", "held back by consumer \"slow\""];
    log.expect("status log", true, &lines);
    log.expect("verify log", true, &["shard 0: offsets 1..12 are sound", "shard 1: offsets 0..3"]);
    log.expect("repair log --apply", true, &["shard 0: sound"]);
    assert_eq!(log.run("dump log --shard 1 --from 1 --limit 1").1, "1\ttab\\tand\\nnewline\n");
    assert_eq!(log.run("dump log").1.lines().count(), 11);
    log.expect("dump log --from 0", false, &["the first retained one is 1"]);
    log.expect("dump log --shard 2", false, &["there is no shard 2"]);
    assert!(log.files() == before);
}

#[tokio::test]
async fn an_open_log_or_a_wrong_directory_is_refused() {
    let log = Closed::new().await;
    log.expect("move absent --to away", false, &["absent holds no log"]);
    log.expect("status .", false, &["holds no log"]);
    log.expect("status log/shard-0000", false, &["is one shard"]);
    assert_eq!(fs::read_dir(&log.0).unwrap().count(), 1);
    let _open = log.open().await;
    log.expect("repair log --apply", false, &["already open"]);
}

#[tokio::test]
async fn repair_says_what_is_lost_acts_when_told_and_keeps_the_bytes() {
    let log = Closed::new().await;
    log.damage();
    let before = log.files();
    let place = "0000000000000002.seg is damaged at byte 1048, offset 7";
    log.expect("verify log", false, &[place, "shard 1: offsets 0..3 are sound"]);
    let plan =
        [place, "offsets 7..12 would be lost", "\"fast\" would go back from 9 to 7", "--apply"];
    log.expect("repair log", false, &plan);
    log.expect("dump log", false, &["1\t", "6\t", place]);
    assert!(log.files() == before);

    log.expect("repair log --apply", true, &[]);
    let after = log.files();
    let cut = |number, from| {
        &after[&log.segment(number).with_extension(format!("seg.1.from-{from}.cut"))]
    };
    assert!(cut(2, 1048)[..] == before[&log.segment(2)][1048..]);
    assert!(*cut(3, 0) == before[&log.segment(3)]);
    let open = log.open().await;
    assert_eq!(open.shard(0).consumer("fast").await.unwrap().position(), 7);
    fill(open.shard(0), 1).await;
    drop(open);
    assert_holds(log.open().await.shard(0), 1..8).await;
}

#[tokio::test]
async fn repair_can_keep_the_newer_side() {
    let log = Closed::new().await;
    log.damage();
    fs::remove_file(log.segment(0)).unwrap();
    log.expect("repair log", false, &["offsets 1..12 would be lost"]);
    let plan = ["offsets 1..9 would be lost", "\"slow\" has not acknowledged 8"];
    log.expect("repair log --keep newer --apply", true, &plan);
    assert_holds(log.open().await.shard(0), 9..12).await;
}

#[tokio::test]
async fn repair_keeps_the_numbering_when_any_one_segment_is_missing() {
    for number in 0..4 {
        let log = Closed::new().await;
        fs::remove_file(log.segment(number)).unwrap();
        log.expect("repair log --apply", true, &["the segment is missing"]);
        let open = log.open().await;
        fill(open.shard(0), 4).await;
        assert_holds(open.shard(0), 1..(number * 3).max(1) + 4).await;
    }
}

#[tokio::test]
async fn a_closed_log_is_moved() {
    let log = Closed::new().await;
    log.expect("move log --to away", true, &["shard 0 is in away"]);
    log.expect("move log --abandon", true, &[]);
    log.expect("status log", true, &["away/shard-0000", "consumer \"fast\" at 9"]);
    assert!(!log.segment(2).exists());
    assert_holds(log.open().await.shard(0), 1..12).await;
}

#[tokio::test]
async fn a_lost_shard_is_relocated_or_reset() {
    let log = Closed::new().await;
    let rename = |from, to| fs::rename(log.0.path().join(from), log.0.path().join(to)).unwrap();
    log.expect("move log --to absent/../away", true, &[]);
    log.expect("reset log --next 99 --apply", false, &["is not lost"]);
    rename("away", "remounted");
    log.expect("repair log", false, &["relocate", "shard 1: sound"]);
    log.expect("relocate log --at elsewhere", false, &["missing"]);
    log.expect("relocate log --at remounted", true, &[]);
    assert_holds(log.open().await.shard(0), 1..12).await;

    rename("remounted", "dead");
    log.expect("reset log --next 99", false, &["--apply"]);
    log.expect("reset log --next 99 --apply", true, &[]);
    let open = log.open().await;
    fill(open.shard(0), 2).await;
    assert_holds(open.shard(0), 99..101).await;
}

#[tokio::test]
async fn a_source_is_reinstated_once_its_target_is_lost_at_the_switch() {
    let log = Closed::new().await;
    let rename = |from, to| fs::rename(log.0.path().join(from), log.0.path().join(to)).unwrap();
    // As if the process had died before it cleared the source and updated the manifest.
    let mut before = log.files();
    before.retain(|file, _| file.file_stem().unwrap() != "state");
    for manifest in ["log/manifest.a", "log/manifest.b"].map(|name| log.0.path().join(name)) {
        before.insert(manifest.clone(), fs::read(manifest).unwrap());
    }
    log.expect("move log --to away", true, &[]);
    before.into_iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    log.expect("reinstate log --apply", false, &["is not lost"]);

    rename("away", "dead");
    log.expect("reinstate log", false, &["from 12 on", "--apply"]);
    log.expect("verify log", false, &["missing"]);
    log.expect("reinstate log --apply", true, &[]);
    rename("dead", "away");
    let open = log.open().await;
    fill(open.shard(0), 2).await;
    assert_holds(open.shard(0), 1..14).await;
    assert!(open.shard(0).move_to(log.0.path().join("away")).await.is_err());
}
