//! A release mirror on loopback, which counts what it is asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};

#[derive(Default)]
struct Shelves {
    files: HashMap<String, String>,
    asked: Vec<String>,
}

pub struct Mirror {
    pub url: String,
    shelves: Arc<Mutex<Shelves>>,
}

impl Mirror {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, shelves) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Shelves>>::default());
        let shared = shelves.clone();
        let router = axum::Router::new().fallback(async move |uri: Uri| {
            let (mut shelves, path) = (shared.lock().unwrap(), uri.path().replace("%2B", "+"));
            shelves.asked.push(path.clone());
            match shelves.files.get(&path) {
                Some(target) if target.starts_with('/') => Redirect::temporary(target).into_response(),
                Some(text) => text.clone().into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            }
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, shelves }
    }

    /// Text that starts with `/` is a redirect.
    pub fn put(&self, path: &str, text: &str) {
        self.shelves.lock().unwrap().files.insert(path.to_owned(), text.to_owned());
    }

    pub fn times_asked(&self, path: &str) -> usize {
        self.shelves.lock().unwrap().asked.iter().filter(|asked| *asked == path).count()
    }
}
