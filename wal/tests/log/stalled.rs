//! A move's target whose calls block their thread, as a hung mount's do.

use std::io;
use std::sync::{Arc, RwLock, mpsc};

use async_trait::async_trait;
use wal::sim::SimDisk;
use wal::{Access, Directory, Disk, File, Log, Shard, Target};

/// Blocks in its first write at the fence, for as long as the gate is locked.
#[derive(Clone, Debug)]
struct Stalling<T> {
    inner: T,
    trap: Arc<Trap>,
}

#[derive(Debug)]
struct Trap {
    shard: Shard,
    gate: RwLock<()>,
    sprung: mpsc::Sender<()>,
}

#[async_trait]
impl Target for Stalling<SimDisk> {
    fn name(&self) -> &str {
        "stalling"
    }

    async fn lock(&self, directory: &str, create: bool) -> io::Result<Box<dyn Directory>> {
        let inner = self.inner.lock(directory.as_ref(), create).await?;
        Ok(Box::new(Stalling { inner, trap: self.trap.clone() }))
    }
}

#[async_trait]
impl Directory for Stalling<Box<dyn Directory>> {
    async fn list(&self) -> io::Result<Vec<String>> {
        self.inner.list().await
    }

    async fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let inner = self.inner.open(name, access).await?;
        Ok(Box::new(Stalling { inner, trap: self.trap.clone() }))
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.inner.rename(from, to).await
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        self.inner.remove(name).await
    }

    async fn sync(&self) -> io::Result<()> {
        self.inner.sync().await
    }

    async fn free_space(&self) -> io::Result<u64> {
        self.inner.free_space().await
    }

    async fn unlock(&self) {
        self.inner.unlock().await;
    }
}

#[async_trait]
impl File for Stalling<Box<dyn File>> {
    async fn size(&mut self) -> io::Result<u64> {
        self.inner.size().await
    }

    async fn read_at(&mut self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.inner.read_at(buffer, position).await
    }

    async fn write_at(&mut self, bytes: &[u8], position: u64) -> io::Result<usize> {
        if self.trap.shard.status().moving.is_some_and(|moving| moving.fenced) {
            self.trap.sprung.send(()).unwrap();
            drop(self.trap.gate.read());
        }
        self.inner.write_at(bytes, position).await
    }

    async fn sync(&mut self) -> io::Result<()> {
        self.inner.sync().await
    }
}

/// Takes the five real seconds that the fence waits.
#[test]
fn a_target_that_hangs_at_the_fence_holds_up_no_caller() {
    let directory = tempfile::tempdir().unwrap();
    let log = Log::builder().open_blocking(&directory).unwrap();
    let shard = log.shard(0);
    let cursor = pollster::block_on(shard.consumer("mailer")).unwrap();
    let (sprung, stalled) = mpsc::channel();
    let trap = Arc::new(Trap { shard: shard.clone(), gate: RwLock::default(), sprung });
    let gate = trap.gate.write().unwrap();
    let moved = shard.move_to_target(Stalling { inner: SimDisk::new(1), trap: trap.clone() });
    stalled.recv_timeout(testkit::seeds::timeout()).unwrap();

    assert_eq!(shard.append_blocking(b"at the fence").unwrap(), 0);
    cursor.ack_blocking(1).unwrap();
    pollster::block_on(shard.abandon_move()).unwrap();
    drop(gate);
    assert!(pollster::block_on(moved).is_err());
    pollster::block_on(log.close()).unwrap();
}
