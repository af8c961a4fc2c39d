//! The conformance suites pass a sound store, and fail flawed ones.

use fenced_writer::faulty::{Flaw, FlawedStore};
use fenced_writer::{MemoryStore, conformance};

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_memory_store_conforms() {
    let store = MemoryStore::new();
    conformance::store(&store).await;
    conformance::catalog(&store).await;
    conformance::tables(&store).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_flaw_fails_its_check() {
    for (flaw, check) in [
        (Flaw::Unfenced, "`stale_fences`"),
        (Flaw::LengthOnly, "`fences_name_commits`"),
        (Flaw::CheckThenWrite, "`racing_commits`"),
        (Flaw::UnlockedCheck, "`contending_writers`"),
        (Flaw::Torn, "`dropped_commits`"),
        (Flaw::NoDedup, "`commits_read_back`"),
        (Flaw::TakesKnownIds, "`duplicate_ids`"),
        (Flaw::ShortKeys, "`odd_and_long_keys`"),
        (Flaw::NulEndsKeys, "`odd_and_long_keys`"),
    ] {
        let store = FlawedStore::new(MemoryStore::new(), flaw);
        let failure = tokio::spawn(async move { conformance::store(&store).await }).await;
        let message = failure.unwrap_err().into_panic().downcast::<String>().unwrap();
        assert!(message.contains(check), "{flaw:?}: {message}");
    }
}
