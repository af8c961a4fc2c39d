/// What a layer is doing and has done, taken at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Inputs waiting for a batch now.
    pub queued: usize,
    /// Inner calls running now.
    pub in_flight: usize,
    /// Lanes with an input waiting or a call running now. Without keys, at most one.
    pub lanes: usize,
    /// Batches sent so far, direct calls included.
    pub batches: u64,
    /// Inputs in those batches.
    pub inputs: u64,
    /// Calls refused so far with [`Full`](crate::Error::Full).
    pub refused: u64,
    /// Inputs never sent because their callers left while they waited.
    pub withdrawn: u64,
}

impl Stats {
    /// Inputs per batch so far; zero before the first batch.
    pub fn mean_batch_size(&self) -> f64 {
        self.inputs as f64 / self.batches.max(1) as f64
    }
}
