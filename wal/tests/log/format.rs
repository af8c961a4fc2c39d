//! Version 1 of the format, which every later release must open. The bytes were laid out from
//! `docs/log-format.md` by a separate program, not by the log.

use std::assert_matches;
use std::path::Path;

use wal::sim::SimDisk;
use wal::{Error, Holder, Role};

use crate::harness::{read_all, reopen, simulate, small};

const MANIFEST: &str = "\
    464552525957414c01000000200000000200000000000000000102030405060708090a0b0c0d0e0f01010000\
    0000000000000000000000003b005643";
const STATE: &str = "\
    464552525957414c010000007e0000000900000000000000000102030405060708090a0b0c0d0e0f00000000\
    0100000000060000000000000002000000000000000300000000000000020000000000000038000000000000\
    0007000000000000000100000000000000010102002f62030000000206000000000000000000000700000000\
    00000001006301060000000000000001006da06f5425";
const SEGMENT: &str = "\
    46524d310100000005000000000000000500000000000000020000000f0000004f81caa80c89c13b66697665\
    73697804000000030000000046524d3101000000070000000000000007000000000000000100000009000000\
    8707717120349aed736576656e0500000000000000000000";
const NEXT_FRAME: &str = "\
    46524d310200000008000000000000000800000000000000020000000d000000d42223f7d44c90c965696768\
    740500000000000000000000";
const VERSION_2: &str = "\
    464552525957414c02000000200000000300000000000000000102030405060708090a0b0c0d0e0f01010000\
    00000000000000000000000018a7c0aa";
const SEGMENT_FILE: &str = "log/shard-0000/0000000000000002.seg";

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn golden() -> SimDisk {
    let disk = SimDisk::new(1);
    disk.tamper("log/manifest.a", Some(bytes(MANIFEST)));
    disk.tamper("log/shard-0000/state.a", Some(bytes(STATE)));
    disk.tamper(SEGMENT_FILE, Some([bytes(SEGMENT), vec![0; 1000]].concat()));
    disk
}

#[test]
fn version_1_opens_and_is_what_is_written() {
    simulate(async {
        let disk = golden();
        let log = reopen(&disk).await;
        let (shard, status) = (log.shard(0), log.shard(0).status());
        assert_eq!(log.id(), 0x0f0e_0d0c_0b0a_0908_0706_0504_0302_0100);
        assert_eq!(read_all(shard).await.unwrap(), [(6, b"six".into()), (7, b"seven".into())]);
        let cursors = status.cursors.iter().map(|it| (it.name.as_str(), it.role, it.position));
        let expected =
            [("", Role::StableFrontier, 6), ("c", Role::Consumer, 7), ("m", Role::Materialiser, 6)];
        assert!(cursors.eq(expected));
        assert_eq!((status.held_by, &*status.moving.unwrap().to), (Some(Holder::Move), "/b"));

        shard.append_group(&["eight", ""]).await.unwrap();
        let files = disk.files();
        assert!(
            files[Path::new(SEGMENT_FILE)].starts_with(&bytes(&[SEGMENT, NEXT_FRAME].concat()))
        );
        assert_eq!(files[Path::new("log/manifest.b")], bytes(MANIFEST));
    });
}

#[test]
fn a_newer_format_is_refused_by_name() {
    simulate(async {
        let disk = golden();
        disk.tamper("log/manifest.b", Some(bytes(VERSION_2)));
        let (before, opened) = (disk.files(), small(&disk).open("log").await);
        assert_matches!(opened, Err(Error::NewerFormat { version: 2, .. }));
        assert!(disk.files() == before);
    });
}
