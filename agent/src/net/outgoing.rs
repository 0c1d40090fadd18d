//! A file as the body of a request, read as it is sent.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use anyhow::{Context as _, Result};
use hyper::body::{Body, Bytes, Frame, SizeHint};

const CHUNK: u64 = 64 << 10;

#[derive(Clone, Default)]
pub struct Progress(Arc<AtomicBool>);

impl Progress {
    /// Since this was last asked.
    pub fn was_made(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

pub struct FileBody {
    file: File,
    left: u64,
    progress: Progress,
}

impl FileBody {
    pub fn open(path: &Path, progress: Progress) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { left: file.metadata()?.len(), file, progress })
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.left == 0 {
            return Poll::Ready(None);
        }
        let mut chunk = vec![0; self.left.min(CHUNK) as usize];
        self.left -= chunk.len() as u64;
        self.progress.0.store(true, Ordering::Relaxed);
        Poll::Ready(Some(self.file.read_exact(&mut chunk).map(|()| Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
