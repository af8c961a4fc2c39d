//! The user's own SQL, gathered to run later in a transaction of the store's.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use futures::future::ready;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error};

/// SQL statements with their parameters, to run in order in one transaction.
///
/// ```
/// let mut sql = fenced_writer::postgres::Sql::default();
/// sql.push("UPDATE totals SET total = total + $1 WHERE account = $2").bind(250_i64).bind("alice");
/// ```
#[derive(Debug, Default)]
pub struct Sql(Vec<Statement>);

/// One statement of an [`Sql`].
#[derive(Debug)]
pub struct Statement {
    text: Cow<'static, str>,
    parameters: Vec<Box<dyn ToSql + Send + Sync>>,
}

impl Sql {
    /// Adds one statement, which must not end the transaction. Values belong in
    /// [parameters](Statement::bind), not in the text.
    pub fn push(&mut self, text: impl Into<Cow<'static, str>>) -> &mut Statement {
        self.0.push_mut(Statement { text: text.into(), parameters: Vec::new() })
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Statement {
    /// Gives the next parameter its value: first `$1`, then `$2`, and so on.
    pub fn bind(&mut self, value: impl ToSql + Send + Sync + 'static) -> &mut Self {
        self.parameters.push(Box::new(value));
        self
    }
}

/// Runs all the statements without waiting for each, and returns the first failure.
///
/// Each text is prepared once. That needs a name, but the name is gone again before the transaction
/// ends, so it never outlives a pooler's loan of the connection.
pub(super) async fn run(client: &Client, scripts: &[&Sql]) -> Result<(), Error> {
    let statements = || scripts.iter().flat_map(|sql| &sql.0);
    let texts: BTreeSet<&str> = statements().map(|statement| &*statement.text).collect();
    let mut prepared = BTreeMap::new();
    for text in texts {
        prepared.insert(text, client.prepare(text).await?);
    }

    let mut executions = Vec::new();
    for statement in statements() {
        let parameters = statement.parameters.iter().map(|value| &**value as &(dyn ToSql + Sync));
        let parameters = Vec::from_iter(parameters);
        let prepared = &prepared[&*statement.text];
        let mut execution = Box::pin(async move { client.execute(prepared, &parameters).await });
        // The first poll queues the request, which fixes the order.
        executions.push(match (&mut execution).now_or_never() {
            Some(result) => ready(result).left_future(),
            None => execution.right_future(),
        });
    }
    for execution in executions {
        execution.await?;
    }
    Ok(())
}
