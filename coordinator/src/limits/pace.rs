//! Ends a request whose body trickles in.

use std::io;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout};

/// The longest silence.
const PATIENCE: Duration = Duration::from_secs(60);
/// What each byte earns back, so that a slow link's total has no limit above 1 kB/s.
const PER_BYTE: Duration = Duration::from_millis(1);

pub fn paced(body: Body) -> Body {
    if body.is_end_stream() { body } else { with_patience(body, PATIENCE) }
}

/// Only time spent waiting for the sender counts.
fn with_patience(body: Body, patience: Duration) -> Body {
    Body::from_stream(stream::try_unfold(
        (body.into_data_stream(), patience),
        move |(mut chunks, left)| async move {
            let began = Instant::now();
            let next = timeout(left, chunks.next()).await;
            let next = next.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "it is sent too slowly"))?;
            let Some(chunk) = next.transpose().map_err(io::Error::other)? else {
                return io::Result::Ok(None);
            };
            let earned = PER_BYTE * u32::try_from(chunk.len()).unwrap_or(u32::MAX);
            Ok(Some((chunk, (chunks, (left.saturating_sub(began.elapsed()) + earned).min(patience)))))
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_trickle_is_ended_and_a_slow_link_is_not() {
        let read = async |chunk: usize| {
            let chunks = stream::iter(0..30).then(move |_| async move {
                tokio::time::sleep(Duration::from_millis(50)).await;
                io::Result::Ok(vec![0u8; chunk])
            });
            let body = with_patience(Body::from_stream(chunks), Duration::from_secs(1));
            axum::body::to_bytes(body, usize::MAX).await.map(|all| all.len()).map_err(|it| it.to_string())
        };
        assert_eq!(tokio::join!(read(1), read(1000)), (Err("it is sent too slowly".to_owned()), Ok(30_000)));
    }
}
