//! The disk traits, over the simulated machine.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fmt, mem};

use async_trait::async_trait;
use parking_lot::{MappedMutexGuard, MutexGuard};

use super::SimDisk;
use super::machine::{Change, Entries, Machine, Node};
use crate::format::segment_number;
use crate::{Access, Directory, Disk, File};

/// A process's view of the disk, until it crashes.
#[derive(Clone, Debug)]
struct Process {
    disk: SimDisk,
    boot: u64,
}

impl Process {
    /// Lets other tasks run, then takes a step. Says whether the call is to fail.
    async fn step(&self) -> io::Result<(MutexGuard<'_, Machine>, bool)> {
        let turns = self.disk.machine.lock().rng.u8(..3);
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        let mut machine = self.disk.machine.lock();
        let fails = machine.step(self.boot)?;
        Ok((machine, fails))
    }

    /// A step of a call that does nothing when it fails.
    async fn call(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let (machine, fails) = self.step().await?;
        if fails { Err(injected()) } else { Ok(machine) }
    }
}

fn injected() -> io::Error {
    io::Error::other("simulated I/O error")
}

#[async_trait]
impl Disk for SimDisk {
    fn blocks(&self) -> bool {
        false
    }

    async fn lock(&self, path: &Path, create: bool) -> io::Result<Box<dyn Directory>> {
        let process = Process { disk: self.clone(), boot: self.machine.lock().boot };
        let mut machine = process.call().await?;
        if !create && !machine.directories.contains_key(path) {
            return Err(ErrorKind::NotFound.into());
        }
        let token = machine.steps;
        if *machine.directories.entry(path.into()).or_default().locked_by.get_or_insert(token)
            != token
        {
            return Err(ErrorKind::WouldBlock.into());
        }
        drop(machine);
        Ok(Box::new(SimDirectory { process, path: path.into(), token }))
    }

    fn unique_id(&self) -> u128 {
        self.machine.lock().rng.u128(..)
    }
}

#[derive(Debug)]
struct SimDirectory {
    process: Process,
    path: PathBuf,
    token: u64,
}

impl SimDirectory {
    async fn entries(&self) -> io::Result<MappedMutexGuard<'_, Entries>> {
        let machine = self.process.call().await?;
        Ok(MutexGuard::map(machine, |it| it.directories.entry(self.path.clone()).or_default()))
    }

    fn release(&self) {
        let mut machine = self.process.disk.machine.lock();
        if let Some(entries) = machine.directories.get_mut(&self.path) {
            entries.locked_by.take_if(|holder| *holder == self.token);
        }
    }
}

#[async_trait]
impl Directory for SimDirectory {
    async fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.entries().await?.current.keys().cloned().collect())
    }

    async fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let mut entries = self.entries().await?;
        if access == Access::Create && !entries.current.contains_key(name) {
            entries.change(Change { unlink: None, link: Some((name.into(), Node::default())) });
        }
        let node = entries.current.get(name).ok_or(ErrorKind::NotFound)?.clone();
        let errors_seen = node.lock().write_back_errors;
        let (process, is_segment) = (self.process.clone(), segment_number(name).is_some());
        Ok(Box::new(SimFile { process, node, access, is_segment, errors_seen }))
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut entries = self.entries().await?;
        let node = entries.current.get(from).ok_or(ErrorKind::NotFound)?.clone();
        entries.change(Change { unlink: Some(from.into()), link: Some((to.into(), node)) });
        Ok(())
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        let mut entries = self.entries().await?;
        entries.current.get(name).ok_or(ErrorKind::NotFound)?;
        entries.change(Change { unlink: Some(name.into()), link: None });
        Ok(())
    }

    async fn sync(&self) -> io::Result<()> {
        self.entries().await?.sync();
        Ok(())
    }

    async fn free_space(&self) -> io::Result<u64> {
        Ok(self.process.call().await?.free_bytes())
    }

    async fn unlock(&self) {
        self.release();
    }
}

impl Drop for SimDirectory {
    fn drop(&mut self) {
        self.release();
    }
}

struct SimFile {
    process: Process,
    node: Node,
    access: Access,
    is_segment: bool,
    errors_seen: u64,
}

#[async_trait]
impl File for SimFile {
    async fn size(&mut self) -> io::Result<u64> {
        let _machine = self.process.call().await?;
        Ok(self.node.lock().cache.len() as u64)
    }

    async fn read_at(&mut self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut machine = self.process.call().await?;
        let node = self.node.lock();
        let available = node.cache.get(position as usize..).unwrap_or_default();
        let count = machine.portion(available.len().min(buffer.len()));
        buffer[..count].copy_from_slice(&available[..count]);
        Ok(count)
    }

    async fn write_at(&mut self, bytes: &[u8], position: u64) -> io::Result<usize> {
        assert_ne!(self.access, Access::Read, "a write to a file opened for reading");
        let (mut machine, fails) = self.process.step().await?;
        let free = machine.free_bytes();
        let mut node = self.node.lock();
        let room = (node.cache.len() as u64 + free).saturating_sub(position);
        let wanted = if fails { machine.rng.usize(..=bytes.len()) } else { bytes.len() };
        let count = machine.portion(room.min(wanted as u64) as usize);
        if count > 0 {
            node.write(&bytes[..count], position as usize);
        }
        match count {
            _ if fails => Err(injected()),
            0 if !bytes.is_empty() => Err(ErrorKind::StorageFull.into()),
            _ => Ok(count),
        }
    }

    async fn sync(&mut self) -> io::Result<()> {
        let writes = self.node.lock().writes;
        let latency = {
            let mut machine = self.process.disk.machine.lock();
            machine.faults.latency.mul_f64(machine.rng.f64())
        };
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        drop(self.process.disk.holding_syncs.subscribe().wait_for(|held| !held).await);
        let (mut machine, fails) = self.process.step().await?;
        let mut node = self.node.lock();
        if fails {
            node.scatter(&mut machine.rng);
            node.write_back_errors += 1;
        } else if !(machine.faults.lying && self.is_segment) {
            node.sync(writes);
        }
        let seen = mem::replace(&mut self.errors_seen, node.write_back_errors);
        if seen < node.write_back_errors { Err(injected()) } else { Ok(()) }
    }
}

impl fmt::Debug for SimFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimFile").field("access", &self.access).finish_non_exhaustive()
    }
}
