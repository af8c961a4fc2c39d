//! The conformance suites, with the data in memory, in the index, and across both.

use fenced_writer::embedded::Builder;
use fenced_writer::embedded::sim::{FakeIndex, SimDisk};
use fenced_writer::{EmbeddedStore, conformance};

async fn conforms(store: EmbeddedStore) {
    conformance::store(&store).await;
    conformance::catalog(&store).await;
    conformance::tables(&store).await;
    store.close().await.unwrap();
}

async fn conforms_on_disk(settings: Builder) {
    let directory = tempfile::tempdir().unwrap();
    conforms(settings.open(&directory).await.unwrap()).await;
}

async fn conforms_in_simulation(settings: Builder) {
    conforms(settings.open_simulated(&SimDisk::new(1), &FakeIndex::new(1)).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_disk_with_the_defaults() {
    conforms_on_disk(EmbeddedStore::builder()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_disk_with_little_memory() {
    conforms_on_disk(EmbeddedStore::builder().shards(2).memory_bytes(128 << 10)).await;
}

#[tokio::test(start_paused = true)]
async fn simulated_with_the_least_memory() {
    conforms_in_simulation(EmbeddedStore::builder().memory_bytes(8 << 10)).await;
}

#[tokio::test(start_paused = true)]
async fn simulated_with_several_shards() {
    conforms_in_simulation(EmbeddedStore::builder().shards(3).memory_bytes(64 << 10)).await;
}
