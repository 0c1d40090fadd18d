//! The two cookies. With `__Host-`, neither a sibling domain nor plain HTTP can set them.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};

pub struct Cookie {
    name: &'static str,
    pub lifetime: Duration,
}

pub const SESSION: Cookie =
    Cookie { name: "__Host-muster-session", lifetime: Duration::from_secs(12 * 3600) };
/// Lasts while the browser is away at the OIDC provider.
pub const ATTEMPT: Cookie = Cookie { name: "__Host-muster-oidc", lifetime: Duration::from_secs(600) };

impl Cookie {
    pub fn read<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        // By bytes, since another program on this host may have left a cookie that is not ASCII.
        let lines = headers.get_all(header::COOKIE).into_iter();
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs.find_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(self.name)?.strip_prefix('='))
    }

    pub fn set(&self, value: &str) -> (HeaderName, String) {
        self.header(value, self.lifetime)
    }

    pub fn clear(&self) -> (HeaderName, String) {
        self.header("", Duration::ZERO)
    }

    /// Lax, because a strict cookie is not sent on the way back from the provider, or with a link from a chat.
    fn header(&self, value: &str, lifetime: Duration) -> (HeaderName, String) {
        let (name, seconds) = (self.name, lifetime.as_secs());
        (
            header::SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={seconds}; Secure; HttpOnly; SameSite=Lax"),
        )
    }
}
