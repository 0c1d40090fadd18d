//! The style and the scripts, which are part of the binary.

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;

use crate::error::{Error, Result};

macro_rules! embedded {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../assets/", $name)))),+] };
}

const FILES: &[(&str, &str)] = &embedded![
    "icon.svg",
    "base.css",
    "pages.css",
    "main.js",
    "actions.js",
    "api.js",
    "dom.js",
    "editor.js",
    "forms.js",
    "live.js",
    "logs.js"
];

pub async fn file(Path(name): Path<String>) -> Result<impl IntoResponse> {
    let found = FILES.iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| Error::not_found("there is no such file"))?;
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, kind)], *text))
}
