//! The distro's release site, on loopback. It makes its binary up, and counts the downloads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use muster_common::digest::Hasher;
use muster_common::distro::Version;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// The binary repeats a block of this length. A prime, so that a misplaced buffer does not fit.
const PERIOD: usize = 65_521;

pub struct Mirror {
    pub port: u16,
    pub size: u64,
    pub downloads: AtomicU32,
    block: [u8; PERIOD],
    checksums: String,
}

impl Mirror {
    pub async fn start(release: &Version, size: u64) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, block) = (listener.local_addr()?.port(), muster_common::random_bytes());
        let mut mirror = Self { port, size, downloads: 0.into(), block, checksums: String::new() };
        let mut hasher = Hasher::default();
        mirror.pieces(0, size).for_each(|piece| hasher.update(piece));
        let digest = hasher.finish();
        mirror.checksums = format!("{digest}  k3s\n{digest}  k0s-{release}-amd64\n");
        let mirror = Arc::new(mirror);
        let serving = mirror.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().answer(stream));
            }
        });
        Ok(mirror)
    }

    fn pieces(&self, mut from: u64, to: u64) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let rest = &self.block[(from % PERIOD as u64) as usize..];
            let length = to.saturating_sub(from).min(rest.len() as u64);
            from += length;
            (length > 0).then(|| &rest[..length as usize])
        })
    }

    /// Whether these are the binary's bytes from `offset` on.
    pub fn matches(&self, offset: u64, mut bytes: &[u8]) -> bool {
        let end = offset + bytes.len() as u64;
        end <= self.size
            && self.pieces(offset, end).all(|piece| bytes.split_off(..piece.len()) == Some(piece))
    }

    async fn answer(self: Arc<Self>, mut stream: TcpStream) -> Result<()> {
        let mut lines = BufReader::new(&mut stream).lines();
        let asked = lines.next_line().await?.unwrap_or_default();
        while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        let head =
            |length| format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
        if asked.contains("/sha256sum") {
            let answer = head(self.checksums.len() as u64) + &self.checksums;
            return Ok(stream.write_all(answer.as_bytes()).await?);
        }
        self.downloads.fetch_add(1, Ordering::Relaxed);
        stream.write_all(head(self.size).as_bytes()).await?;
        for piece in self.pieces(0, self.size) {
            stream.write_all(piece).await?;
        }
        Ok(())
    }
}
