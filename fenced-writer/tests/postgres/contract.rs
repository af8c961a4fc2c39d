//! The conformance suites, on every path to a server.

use fenced_writer::{PostgresStore, conformance};

use crate::harness::{SERVER, patient, store};

async fn conforms(store: PostgresStore) {
    conformance::store(&store).await;
    conformance::catalog(&store).await;
    conformance::tables(&store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn conforms_directly() {
    conforms(store("direct").await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and pgbouncer"]
async fn conforms_through_pgbouncer() {
    let url = SERVER.url_at(SERVER.pgbouncer(3));
    conforms(patient("pooled").connect(url).await.unwrap()).await;
}
