//! A transaction that owns its connection, and never returns it to the pool unfinished.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Object;
use futures::future::{OptionFuture, join3};
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_postgres::{Client, Row};

use super::call::Call;
use super::database::Database;
use super::failure::Failure;
use super::statements::{self, Sql};

/// How long an abandoned transaction gets to roll back before its connection is closed instead.
const ROLLBACK_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Transaction {
    database: Arc<Database>,
    /// Gone once the transaction is over.
    lease: Option<Lease>,
    /// What to send ahead of the first call.
    begin: Option<String>,
}

impl Transaction {
    pub(super) fn new(
        database: Arc<Database>,
        connection: Object,
        share: Option<OwnedSemaphorePermit>,
        begin: String,
    ) -> Self {
        let lease = Lease { connection: Some(connection), _share: share };
        Self { database, lease: Some(lease), begin: Some(begin) }
    }

    /// Begins without a call.
    pub(super) async fn begin(mut self) -> Result<Self, Failure> {
        self.exchange(None, None).await.map(|_| self)
    }

    pub(super) async fn commit(mut self) -> Result<(), Failure> {
        self.exchange(None, Some("COMMIT")).await.map(drop)
    }

    /// Makes a call, and leaves the transaction open unless that fails.
    pub(super) async fn call(mut self, call: Call<'_>) -> Result<(Self, Vec<Row>), Failure> {
        let rows = self.exchange(Some(call), None).await?;
        Ok((self, rows))
    }

    /// Makes a call and commits, in one flight, so that no lock is held across the network.
    pub(super) async fn commit_after(mut self, call: Call<'_>) -> Result<Vec<Row>, Failure> {
        // After a failed call the server takes COMMIT as ROLLBACK.
        self.exchange(Some(call), Some("COMMIT")).await
    }

    /// Runs the user's numbered scripts within `limit`, and commits.
    pub(super) async fn commit_after_sql(
        mut self,
        scripts: &[(usize, &Sql)],
        limit: Duration,
    ) -> Result<(), Failure> {
        // Out of `self`, so that leaving midway closes the connection. A rollback would not remove
        // a statement that was being prepared.
        let lease = self.lease.take().expect("a transaction that is over is dropped");
        let mut script = scripts.first().map_or(0, |(number, _)| *number);
        let outcome = timeout(limit, statements::run(lease.client(), scripts, &mut script)).await;
        let outcome = outcome.or(Err(Failure::SlowSql { limit, script }))?;
        self.lease = Some(lease);
        match outcome {
            // A deferred constraint fails only now, for no script in particular.
            Ok(()) => self.commit().await.map_err(|failure| failure.of_user_sql(None)),
            // The client library's own complaint, such as a parameter of the wrong type.
            Err(error) if error.code().is_none() && !error.is_closed() => {
                Err(Failure::UserSql { error, script: Some(script) })
            }
            Err(error) => Err(Failure::Statement(error).of_user_sql(Some(script))),
        }
    }

    pub(super) fn client(&self) -> &Client {
        self.lease.as_ref().expect("a transaction that is over is dropped").client()
    }

    async fn exchange(
        &mut self,
        call: Option<Call<'_>>,
        end: Option<&str>,
    ) -> Result<Vec<Row>, Failure> {
        let begin = self.begin.take();
        let (client, limit) = (self.client(), self.database.timeout);
        let optional =
            |sql: Option<_>| OptionFuture::from(sql.map(|sql| client.batch_execute(sql)));
        // `join3` polls in order, and each request is queued when first polled.
        let statement =
            OptionFuture::from(call.as_ref().map(|call| call.send(client, &self.database.schema)));
        let flight = join3(optional(begin.as_deref()), statement, optional(end));
        let Ok((begun, rows, ended)) = timeout(limit, flight).await else {
            self.lease = None;
            self.database.distrust_idle_connections();
            return Err(Failure::Silence(limit));
        };
        let is_over = matches!(ended, Some(Ok(())));
        let rows = rows.unwrap_or(Ok(Vec::new()));
        let outcome = begun.transpose().and(rows).and_then(|rows| ended.transpose().and(Ok(rows)));
        let outcome = outcome.map_err(Failure::Statement);
        if outcome.as_ref().is_err_and(Failure::spoils_connection) {
            self.lease = None;
        } else if let Some(lease) = self.lease.take_if(|_| is_over) {
            lease.release();
        }
        outcome
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(lease) = self.lease.take() else { return };
        let Ok(runtime) = Handle::try_current() else { return };
        runtime.spawn(async move {
            let rollback = lease.client().batch_execute("ROLLBACK");
            if matches!(timeout(ROLLBACK_WAIT, rollback).await, Ok(Ok(()))) {
                lease.release();
            }
        });
    }
}

/// A pooled connection that is closed when dropped, unless it was released.
#[derive(Debug)]
struct Lease {
    connection: Option<Object>,
    _share: Option<OwnedSemaphorePermit>,
}

impl Lease {
    fn client(&self) -> &Client {
        self.connection.as_ref().expect("only releasing and dropping take the connection")
    }

    fn release(mut self) {
        self.connection = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}
