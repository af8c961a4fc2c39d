//! A call of one of the schema's functions, with every value as a parameter.

use std::fmt::Write;

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use crate::{CommitId, Fence};

/// A function's name and arguments.
pub(super) struct Call<'a> {
    function: &'static str,
    arguments: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

impl<'a> Call<'a> {
    pub(super) fn to(function: &'static str) -> Self {
        Self { function, arguments: Vec::new() }
    }

    pub(super) fn value<T: Argument + 'a>(mut self, value: T) -> Self {
        self.arguments.push((Box::new(value), T::ONE));
        self
    }

    pub(super) fn array<T: Argument + 'a>(mut self, values: impl Iterator<Item = T>) -> Self {
        self.arguments.push((Box::new(Vec::from_iter(values)), T::MANY));
        self
    }

    /// Two arrays: the lengths and the commit ids.
    pub(super) fn fences(self, fences: impl Iterator<Item = Fence> + Clone) -> Self {
        self.array(fences.clone().map(|fence| bigint(fence.length)))
            .array(fences.map(|fence| fence.commit.0.cast_signed()))
    }

    /// Sends the call when first polled. The statement is unnamed, and parsed, bound and run in one
    /// flight, so a pooler need know nothing of it.
    pub(super) async fn send(&self, client: &Client, schema: &str) -> Result<Vec<Row>, Error> {
        let mut sql = format!("SELECT * FROM {schema}.{}(", self.function);
        for number in 1..=self.arguments.len() {
            let comma = if number > 1 { "," } else { "" };
            write!(sql, "{comma}${number}").expect("a string takes any text");
        }
        sql.push(')');
        let arguments = self.arguments.iter().map(|(value, kind)| (&**value as _, kind.clone()));
        client.query_typed(&sql, &Vec::from_iter(arguments)).await
    }
}

/// A Rust type with one matching SQL type.
pub(super) trait Argument: ToSql + Send + Sync {
    const ONE: Type;
    const MANY: Type;
}

impl Argument for bool {
    const ONE: Type = Type::BOOL;
    const MANY: Type = Type::BOOL_ARRAY;
}

impl Argument for i32 {
    const ONE: Type = Type::INT4;
    const MANY: Type = Type::INT4_ARRAY;
}

impl Argument for i64 {
    const ONE: Type = Type::INT8;
    const MANY: Type = Type::INT8_ARRAY;
}

impl Argument for &[u8] {
    const ONE: Type = Type::BYTEA;
    const MANY: Type = Type::BYTEA_ARRAY;
}

impl<T: Argument> Argument for Option<T> {
    const ONE: Type = T::ONE;
    const MANY: Type = T::MANY;
}

/// Nothing stored reaches 2⁶³, so a greater bound means the same as the greatest `bigint`.
pub(super) fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) fn number_at(row: &Row, column: usize) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}

pub(super) fn fence_at(row: &Row, length: usize, commit: usize) -> Fence {
    Fence { length: number_at(row, length), commit: CommitId(number_at(row, commit)) }
}

pub(super) fn bytes_at(row: &Row, column: usize) -> bytes::Bytes {
    bytes::Bytes::copy_from_slice(row.get(column))
}
