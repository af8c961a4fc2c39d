//! The user's own SQL, gathered to run later in a transaction of the store's.

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::ready;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error};

use crate::store::StoreError;

/// The store's calls need its schema as the search path, and the user's statements their own.
pub(super) const SAVE_SEARCH_PATH: &str =
    "SELECT set_config('ferry.search_path', current_setting('search_path'), true);";
const RESTORE_SEARCH_PATH: &str =
    "SELECT set_config('search_path', current_setting('ferry.search_path'), true)";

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
    /// Adds one statement, which is refused if it would end the transaction. Values belong in
    /// [parameters](Statement::bind), not in the text.
    pub fn push(&mut self, text: impl Into<Cow<'static, str>>) -> &mut Statement {
        self.0.push_mut(Statement { text: text.into(), parameters: Vec::new() })
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Refuses a statement that would part other keys' SQL from their fences. The server takes only
    /// one statement in a text, and lets no procedure end a transaction that it did not begin.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        for word in self.0.iter().map(|statement| first_word(&statement.text)) {
            let ending = ["ABORT", "COMMIT", "END", "PREPARE", "ROLLBACK"];
            if ending.iter().any(|ending| word.eq_ignore_ascii_case(ending)) {
                return Err(StoreError::permanent(format!("a view's SQL may not use {word}")));
            }
        }
        Ok(())
    }
}

impl Statement {
    /// Gives the next parameter its value: first `$1`, then `$2`, and so on.
    pub fn bind(&mut self, value: impl ToSql + Send + Sync + 'static) -> &mut Self {
        self.parameters.push(Box::new(value));
        self
    }
}

/// Runs the numbered scripts without waiting for each statement, and returns the first failure.
/// `running` holds the number of the script that failed, or that was awaited when this was dropped.
///
/// Each text is prepared once. That needs a name, but the name is gone again before the transaction
/// ends, so it never outlives a pooler's loan of the connection.
pub(super) async fn run(
    client: &Client,
    scripts: &[(usize, &Sql)],
    running: &mut usize,
) -> Result<(), Error> {
    let statements: Vec<(usize, &Statement)> =
        scripts.iter().flat_map(|(n, sql)| sql.0.iter().map(move |it| (*n, it))).collect();
    client.batch_execute(RESTORE_SEARCH_PATH).await?;
    let mut prepared = BTreeMap::new();
    for &(script, statement) in &statements {
        if !prepared.contains_key(&*statement.text) {
            *running = script;
            prepared.insert(&*statement.text, client.prepare(&statement.text).await?);
        }
    }

    let mut executions = Vec::new();
    for &(script, statement) in &statements {
        let parameters = statement.parameters.iter().map(|value| &**value as &(dyn ToSql + Sync));
        let parameters = Vec::from_iter(parameters);
        let prepared = &prepared[&*statement.text];
        let mut execution = Box::pin(async move { client.execute(prepared, &parameters).await });
        // The first poll queues the request, which fixes the order.
        let execution = match (&mut execution).now_or_never() {
            Some(result) => ready(result).left_future(),
            None => execution.right_future(),
        };
        executions.push((script, execution));
    }
    for (script, execution) in executions {
        *running = script;
        execution.await?;
    }
    Ok(())
}

/// The first keyword, past any comments, which nest, and empty statements.
fn first_word(text: &str) -> &str {
    let (mut rest, mut depth) = (text, 0_usize);
    loop {
        rest = if let Some(inside) = rest.strip_prefix("/*") {
            depth += 1;
            inside
        } else if depth > 0 && rest.starts_with("*/") {
            depth -= 1;
            &rest[2..]
        } else if depth == 0 && rest.starts_with("--") {
            rest.trim_start_matches(|c| c != '\n' && c != '\r')
        } else {
            match rest.chars().next() {
                Some(c) if depth > 0 || c.is_whitespace() || c == ';' => &rest[c.len_utf8()..],
                _ => return rest.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default(),
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_word_is_found_past_whatever_the_server_skips() {
        const SKIPPED: [&str; 7] =
            [" ", "\n", ";", "-- é /* x\n", "--\r", "/**/", "/* x /* -- é */ y */"];
        testkit::seeds::for_each(500, |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let lead: String = (0..seed % 6).map(|_| random.choice(SKIPPED).unwrap()).collect();
            assert_eq!(first_word(&format!("{lead}Commit/**/;")), "Commit");
            assert_eq!(first_word(&format!("{lead}/* COMMIT")), "");
        });
    }
}
