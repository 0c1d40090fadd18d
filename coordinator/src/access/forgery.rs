//! Tells a request of the dashboard from one that another site made a browser send.

use axum::http::{HeaderMap, header};
use muster_common::digest::Sha256;

use super::Visitor;
use crate::error::{Error, Result};

/// Scripts send neither header, and a page can set neither.
pub fn check_origin(headers: &HeaderMap) -> Result<()> {
    let host = headers.get(header::HOST).map_or(&b""[..], |host| host.as_bytes());
    let own = [&b"https://"[..], host].concat();
    let own_origin = headers.get(header::ORIGIN).is_none_or(|it| it.as_bytes().eq_ignore_ascii_case(&own));
    let own_site = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    (own_origin && own_site)
        .then_some(())
        .ok_or_else(|| Error::Forbidden("this request comes from another site".into()))
}

/// For a request that would change something on the strength of a cookie.
pub fn check_change(headers: &HeaderMap, visitor: &Visitor) -> Result<()> {
    check_origin(headers)?;
    // By their digests, so that the time taken says nothing of the right value.
    let given = headers.get("x-csrf-token").map(|value| Sha256::of(value.as_bytes()));
    (given == Some(Sha256::of(visitor.csrf.expose()))).then_some(()).ok_or_else(|| {
        Error::Forbidden("this request lacks its session's X-CSRF-Token; reload the page".into())
    })
}
