//! A server, and a view that adds amounts up in a table of the user's.

use std::sync::LazyLock;
use std::time::Duration;

use fenced_writer::{Entry, FencedWriter, Key, PostgresStore};
use projected_writer::{ProjectedWriter, Sql, SqlProjection, SqlView, Views};
use testkit::postgres::Cluster;

/// Long enough that no timeout strikes by accident on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) static SERVER: LazyLock<Cluster> = LazyLock::new(|| {
    let isolation = "default_transaction_isolation = serializable";
    Cluster::start(&[isolation, "synchronous_commit = off", "fsync = off", "max_connections = 300"])
});

pub(crate) static POOLER: LazyLock<String> = LazyLock::new(|| SERVER.url_at(SERVER.pgbouncer(4)));

pub(crate) async fn store(url: &str, schema: &str) -> PostgresStore {
    PostgresStore::builder().schema(schema).timeout(PATIENCE).connect(url).await.unwrap()
}

/// Keeps each key's total in the table of this name.
#[derive(Clone, Copy)]
pub(crate) struct Totals(pub(crate) &'static str);

impl Totals {
    pub(crate) fn create(table: &'static str) -> Self {
        SERVER.sql(&format!("CREATE TABLE {table} (key bytea PRIMARY KEY, total bigint NOT NULL)"));
        Self(table)
    }

    pub(crate) async fn view(self, url: &str) -> SqlView<i64, ()> {
        SqlView::new(&store(url, self.0).await, "totals", self)
    }

    pub(crate) async fn writer(self, url: &str) -> ProjectedWriter<PostgresStore, (), i64, ()> {
        let fenced = FencedWriter::builder(store(url, self.0).await, |(): &mut (), _: &i64, _| ());
        let fenced = fenced.store_timeout(PATIENCE).retry_budget(PATIENCE).build().unwrap();
        let views = Views::new().record(self.view(url).await);
        let builder = ProjectedWriter::builder(fenced, views).patience(PATIENCE);
        builder.sweep_timeout(PATIENCE).build().unwrap()
    }

    pub(crate) fn of(self, key: &str) -> u64 {
        let hex: String = key.bytes().map(|byte| format!("{byte:02x}")).collect();
        self.sum(&format!("key = '\\x{hex}'"))
    }

    pub(crate) fn sum(self, condition: &str) -> u64 {
        let sql = format!("SELECT coalesce(sum(total), 0) FROM {} WHERE {condition}", self.0);
        SERVER.sql(&sql).parse().unwrap()
    }
}

impl SqlProjection<i64, ()> for Totals {
    fn apply(&self, key: &Key, entries: &[&Entry<i64, ()>], sql: &mut Sql) {
        let (table, key) = (self.0, || key.as_bytes().to_vec());
        sql.push(format!("INSERT INTO {table} VALUES ($1, 0) ON CONFLICT (key) DO NOTHING"))
            .bind(key());
        for entry in entries {
            sql.push(format!("UPDATE {table} SET total = total + $1 WHERE key = $2"))
                .bind(entry.input)
                .bind(key());
        }
    }

    fn delete(&self, key: &Key, sql: &mut Sql) {
        sql.push(format!("DELETE FROM {} WHERE key = $1", self.0)).bind(key.as_bytes().to_vec());
    }

    fn clear(&self, sql: &mut Sql) {
        sql.push(format!("TRUNCATE {}", self.0));
    }
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never did {what}"));
}
