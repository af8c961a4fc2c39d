//! The schema's versions, and the migrations between them.

use std::sync::Arc;

use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::ConnectError;
use crate::postgres::database::{Database, Durability, Purpose};
use crate::postgres::failure::Failure;

/// A released migration never changes. A new one also updates the table `ferry_version`.
const MIGRATIONS: &[&[&str]] = &[
    &[
        include_str!("../sql/1_relations.sql"),
        include_str!("../sql/1_logs.sql"),
        include_str!("../sql/1_catalog.sql"),
        include_str!("../sql/1_views.sql"),
        include_str!("../sql/1_fenced_sql.sql"),
    ],
    &[include_str!("../sql/2_logs.sql"), include_str!("../sql/2_views.sql")],
];

/// What each function runs under. Its queries are planned once for each server process, and can
/// only walk indexes, whatever the statistics say. The caller sets the search path: one fixed
/// here would go on naming the old schema after a rename.
const FUNCTION_SETTINGS: &str = "
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_memoize = off
SET max_parallel_workers_per_gather = 0";

/// The advisory lock that migrations take turns by: "ferry" in ASCII.
const MIGRATION_LOCK: i64 = 0x66_65_72_72_79;

pub(super) struct Schema<'a>(&'a str);

impl<'a> Schema<'a> {
    pub(super) fn named(name: &'a str) -> Result<Self, ConnectError> {
        // The server would cut a longer name short without an error, and reads `$user` as a variable.
        if !(1..=63).contains(&name.len()) || name.contains('\0') || name == "$user" {
            let rule = "must be 1 to 63 bytes without a NUL, and not `$user`";
            return Err(ConnectError::invalid(format!("the schema name {name:?} {rule}")));
        }
        Ok(Self(name))
    }

    pub(super) fn quoted(&self) -> String {
        format!("\"{}\"", self.0.replace('"', "\"\""))
    }

    pub(super) fn scripts(&self) -> Vec<String> {
        let script = |version| format!("BEGIN;\n{}{}COMMIT;\n", self.create(), self.step(version));
        (0..MIGRATIONS.len()).map(script).collect()
    }

    /// Brings the schema up to date. One that already is needs no right to create anything.
    pub(super) async fn migrate(
        &self,
        database: &Arc<Database>,
        create: bool,
    ) -> Result<(), ConnectError> {
        let transaction = database.transaction(Purpose::Alone, Durability::Synced).await;
        let transaction = transaction.map_err(ConnectError::connection)?;
        let migrate = async {
            let transaction = transaction.begin().await?;
            let limit = database.timeout;
            let work = timeout(limit, self.apply_missing(transaction.client(), create)).await;
            let verdict = work.or(Err(Failure::Silence(limit)))?.map_err(Failure::Statement)?;
            transaction.commit().await.map(|()| verdict)
        };
        match migrate.await {
            Ok(verdict) => verdict,
            Err(failure) if failure.spoils_connection() => Err(ConnectError::connection(failure)),
            Err(failure) => Err(ConnectError::schema(failure)),
        }
    }

    /// The inner error says why the schema was left as it is.
    async fn apply_missing(
        &self,
        client: &Client,
        create: bool,
    ) -> Result<Result<(), ConnectError>, tokio_postgres::Error> {
        let lock =
            format!("SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})");
        client.batch_execute(&lock).await?;
        let look = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1), EXISTS \
            (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'ferry_version')";
        let exists = client.query_typed_one(look, &[(&self.0, Type::TEXT)]).await?;
        if !create && !exists.get::<_, bool>(1) {
            return Ok(Err(ConnectError::NoStore(self.0.into())));
        }
        // Even with IF NOT EXISTS, creating takes a right that the owner of a schema may lack.
        if !exists.get::<_, bool>(0) {
            client.batch_execute(&self.create()).await?;
        }
        let mut version = 0;
        if exists.get(1) {
            let read = format!("SELECT version, usable_from FROM {}.ferry_version", self.quoted());
            let row = client.query_typed_one(&read, &[]).await?;
            version = row.try_get::<_, i32>(0)?.cast_unsigned();
            if row.try_get::<_, i32>(1)? as usize > MIGRATIONS.len() {
                let known = MIGRATIONS.len() as u32;
                return Ok(Err(ConnectError::NewerSchema { found: version, known }));
            }
        }
        for version in version as usize..MIGRATIONS.len() {
            client.batch_execute(&self.step(version)).await?;
        }
        Ok(Ok(()))
    }

    fn create(&self) -> String {
        format!("CREATE SCHEMA IF NOT EXISTS {};\n", self.quoted())
    }

    fn step(&self, from_version: usize) -> String {
        let sql = MIGRATIONS[from_version].join("\n").replace(" {settings}", FUNCTION_SETTINGS);
        format!("SET LOCAL search_path = {}, pg_temp;\n\n{sql}", self.quoted())
    }
}
