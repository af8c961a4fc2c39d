//! A simulated file: its page cache, its platter, and the writes between the two.

use std::collections::VecDeque;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Inode {
    pub(super) cache: Vec<u8>,
    platter: Vec<u8>,
    /// Whole sectors as each unsynced write left them, with its number and position.
    unsynced: VecDeque<(u64, usize, Vec<u8>)>,
    pub(super) writes: u64,
    pub(super) write_back_errors: u64,
}

impl Inode {
    pub(super) fn durable(contents: Vec<u8>) -> Self {
        Self { cache: contents.clone(), platter: contents, ..Self::default() }
    }

    pub(super) fn write(&mut self, bytes: &[u8], position: usize) {
        put(&mut self.cache, position, bytes);
        let start = position - position % SECTOR_BYTES;
        let end = (position + bytes.len()).next_multiple_of(SECTOR_BYTES).min(self.cache.len());
        self.unsynced.push_back((self.writes, start, self.cache[start..end].to_vec()));
        self.writes += 1;
    }

    /// Makes the first `writes` writes durable: those made before the sync began.
    pub(super) fn sync(&mut self, writes: u64) {
        while let Some((_, start, bytes)) = self.unsynced.pop_front_if(|write| write.0 < writes) {
            put(&mut self.platter, start, &bytes);
        }
    }

    /// Some unsynced sectors reach the platter. The others never will, though the cache has them.
    pub(super) fn scatter(&mut self, rng: &mut Rng) {
        let kept = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
        let whole_writes = rng.bool();
        for (_, start, bytes) in self.unsynced.drain(..) {
            let unit = if whole_writes { bytes.len().max(1) } else { SECTOR_BYTES };
            for (index, piece) in bytes.chunks(unit).enumerate() {
                if rng.f64() < kept {
                    put(&mut self.platter, start + index * unit, piece);
                }
            }
        }
    }

    pub(super) fn lose_power(&mut self, rng: &mut Rng) {
        self.scatter(rng);
        // The new size may have reached the disk without the data.
        if self.platter.len() < self.cache.len() && rng.bool() {
            self.platter.resize(self.cache.len(), 0);
        }
        self.cache.clone_from(&self.platter);
    }
}

fn put(file: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    let end = position + bytes.len();
    if file.len() < end {
        file.extend_from_slice(&vec![0; end - file.len()]);
    }
    file[position..end].copy_from_slice(bytes);
}
