//! One server for the tests that do not harm it, and ways to write to a store.

use std::sync::LazyLock;
use std::time::Duration;

use fenced_writer::PostgresStore;
use fenced_writer::postgres::Builder;
use testkit::postgres::Cluster;

/// Its defaults are the least helpful ones, which the store must not depend on.
pub(crate) static SERVER: LazyLock<Cluster> = LazyLock::new(|| {
    Cluster::start(&[
        "default_transaction_isolation = serializable",
        "synchronous_commit = off",
        "max_connections = 400",
        "fsync = off",
    ])
});

/// Settings under which no timeout strikes by accident on a busy machine.
pub(crate) fn patient(schema: &str) -> Builder {
    PostgresStore::builder().schema(schema).timeout(Duration::from_secs(120))
}

/// A new store on the common server.
pub(crate) async fn store(schema: &str) -> PostgresStore {
    patient(schema).connect(SERVER.url()).await.unwrap()
}
