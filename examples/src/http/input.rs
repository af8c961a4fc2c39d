//! Everything that is read from a request.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use fenced_writer::limits::{MAX_ID_BYTES, MAX_KEY_BYTES};
use fenced_writer::{InputId, Key};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::{self, Deserializer};
use serde_json::value::RawValue;

use super::problem::Problem;

/// A body holds one number, so this leaves room for any formatting.
const MAX_BODY_BYTES: usize = 16 << 10;

const MAX_PAGE: usize = 1000;

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The account that the path names.
pub(super) struct AccountName(pub(super) Key);

impl<S: Send + Sync> FromRequestParts<S> for AccountName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = RawPathParams::from_request_parts(parts, state).await;
        let path = path.map_err(Problem::bad_request)?;
        // The last, since the router may be mounted beneath other parameters.
        let (_, account) = path.iter().last().expect("the route has an account");
        match account.len() {
            0 => Err(Problem::bad_request("the account name is empty")),
            1..=MAX_KEY_BYTES => Ok(Self(account.into())),
            _ => Err(Problem::too_large("the account name", MAX_KEY_BYTES)),
        }
    }
}

/// The part of an account's entries that the query asks for.
#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Page {
    pub(super) from: u64,
    pub(super) limit: usize,
}

impl Default for Page {
    fn default() -> Self {
        Self { from: 0, limit: 100 }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Page {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Query(page) = Query::<Self>::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        if page.limit > MAX_PAGE {
            return Err(Problem::bad_request(format_args!("limit may be at most {MAX_PAGE}")));
        }
        Ok(page)
    }
}

/// The `Idempotency-Key`, quoted as a structured field or bare. Both forms name the same id.
pub(super) struct IdempotencyKey(pub(super) InputId);

impl<S: Send + Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        idempotency_key(&parts.headers).map(Self)
    }
}

fn idempotency_key(headers: &HeaderMap) -> Result<InputId, Problem> {
    let bad = |cause| Problem::bad_request(format_args!("the Idempotency-Key header {cause}"));
    let mut values = headers.get_all(&IDEMPOTENCY_KEY).into_iter();
    let value = values.next().ok_or_else(|| bad("is missing"))?;
    if values.any(|other| other != value) {
        return Err(bad("appears twice, with different values"));
    }
    let text = str::from_utf8(value.as_bytes()).map_err(|_| bad("is not UTF-8"))?;
    let id = unquote(text).ok_or_else(|| bad("opens a quote, but is no quoted string"))?;
    match id.len() {
        0 => Err(bad("is empty")),
        1..=MAX_ID_BYTES => Ok(id.as_ref().into()),
        _ => Err(Problem::too_large("the Idempotency-Key", MAX_ID_BYTES)),
    }
}

/// Between quotes a backslash escapes a quote or a backslash, as in RFC 9651.
fn unquote(text: &str) -> Option<Cow<'_, str>> {
    let Some(quoted) = text.strip_prefix('"') else { return Some(text.into()) };
    let (mut rest, mut id) = (quoted.chars(), String::with_capacity(quoted.len()));
    loop {
        match rest.next()? {
            '"' => return rest.as_str().is_empty().then_some(id.into()),
            '\\' => id.push(rest.next().filter(|escaped| matches!(escaped, '"' | '\\'))?),
            other => id.push(other),
        }
    }
}

/// The amount in a body. The content type is ignored, since `curl -d` calls JSON a form.
pub(super) async fn amount(body: Body, patience: Duration) -> Result<i64, Problem> {
    let too_large = || Problem::too_large("the body", MAX_BODY_BYTES);
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(patience, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => parse_amount(&body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Problem::bad_request(format_args!("the body broke off: {error}"))),
        Err(_) => Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            format_args!("the body did not arrive within {patience:?}"),
        )),
    }
}

fn parse_amount(body: &[u8]) -> Result<i64, Problem> {
    // An ignored field, such as a currency, would book something other than was meant.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Posting {
        #[serde(deserialize_with = "whole_number")]
        amount: i64,
    }

    let bad = |cause: &dyn fmt::Display| {
        Problem::bad_request(format_args!(
            "the body must be UTF-8 JSON like {{\"amount\": -250}}: {cause}"
        ))
    };
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice(body) {
        _ if !body.trim_ascii_start().starts_with(b"{") => Err(bad(&"it does not start with {")),
        Ok(Posting { amount }) => Ok(amount),
        Err(error) => Err(bad(&error)),
    }
}

/// Reads the number's own text, since to serde `-0` is a float.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let value = <&RawValue>::deserialize(deserializer)?.get();
    value.parse().map_err(|_| {
        de::Error::custom(format_args!(
            "amount must be a 64-bit integer without fraction, exponent or quotes, not {value}"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_quoting_and_no_text_panics() {
        testkit::seeds::for_each(2000, |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let letters = ['"', '\\', 'a', ' ', 'é'];
            let text: String = (0..rng.usize(..8)).map(|_| letters[rng.usize(..5)]).collect();
            let quote =
                |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
            assert_eq!(unquote(&quote(&text)).as_deref(), Some(text.as_str()));
            if let Some(id) = unquote(&text) {
                assert_eq!(if text.starts_with('"') { quote(&id) } else { id.to_string() }, text);
            }
        });
    }
}
