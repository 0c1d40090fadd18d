//! `proxy`.

use super::problem::{Path, Problems};
use crate::wire::Proxy;

pub(super) fn check(path: &Path, proxy: Option<&Proxy>, problems: &Problems<'_>) {
    if proxy.is_some() {
        problems.unsupported(path, "this field");
    }
}
