//! Many nodes fetch one large binary at once, while others enroll.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::header::RANGE;
use muster_common::wire::route;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::Options;
use crate::agent::Node;
use crate::backoff::{Backoff, EAGER};
use crate::figures::{Figures, in_seconds, rounded};
use crate::fleet::{Fleet, Shape};
use crate::mirror::Mirror;
use crate::net::request;
use crate::session::{Trouble, USUAL_LIMIT};

const BETWEEN_ENROLLMENTS: Duration = Duration::from_millis(200);
const LONGEST_FETCH: Duration = Duration::from_secs(600);

pub async fn download(options: &Options, figures: &Figures) -> Result<()> {
    let mirror = Mirror::start(&options.release, options.binary_mb * 1_000_000).await?;
    let shape = Shape { nodes: options.fetchers, clusters: 1, troubled: false };
    let mut fleet = Fleet::prepare(options, shape, &mirror, figures).await?;
    let (coordinator, began) = (fleet.site.process()?, Instant::now());
    fleet.boot(fleet.nodes.clone());
    fleet.wait("told of the binary", &fleet.nodes, |trace| trace.binary.is_some()).await?;
    let upstream = began.elapsed();
    fleet.wait("ready", &fleet.nodes, |trace| trace.settled).await?;
    let (rss_before, cpu_before) = (coordinator.rss_mb()?, coordinator.cpu_seconds()?);

    // On this thread, so that an enrollment's time is not spent waiting for the simulator.
    let (mut fetches, bytes, began) = (JoinSet::new(), Arc::new(AtomicU64::new(0)), Instant::now());
    for node in &fleet.nodes {
        let fetch = fetch(node.clone(), mirror.clone(), bytes.clone(), figures.clone());
        fetches.spawn(timeout(LONGEST_FETCH, fetch));
    }
    let (mut whole, mut ended, mut latencies) = (0, began, Vec::new());
    while !fetches.is_empty() {
        let newcomer = fleet.add(1).remove(0);
        let enrolling = fleet.agents().spawn(async move {
            newcomer.make_key();
            let began = Instant::now();
            newcomer.enroll().await;
            began.elapsed()
        });
        latencies.push(enrolling.await?);
        sleep(BETWEEN_ENROLLMENTS).await;
        while let Some(fetched) = fetches.try_join_next() {
            let fetched = fetched?.ok();
            whole += u32::from(fetched.is_some());
            ended = ended.max(fetched.unwrap_or(began + LONGEST_FETCH));
        }
    }

    latencies.sort();
    let in_ms = |at: usize| rounded(latencies[at].as_secs_f64() * 1e3);
    let (downloads, megabytes) =
        (mirror.downloads.load(Ordering::Relaxed), bytes.load(Ordering::Relaxed) / 1_000_000);
    if downloads != 1 {
        figures.wrong(format!("the binary was downloaded from upstream {downloads} times"));
    }
    if whole != shape.nodes {
        figures.wrong(format!("only {whole} of {} nodes got the whole binary", shape.nodes));
    }
    figures.set(
        "download",
        json!({
            "nodes": shape.nodes, "binary_mb": options.binary_mb,
            "upstream_downloads": downloads, "upstream_s": in_seconds(upstream),
            "whole": whole, "fetched_mb": megabytes, "s": in_seconds(ended - began),
            "coordinator_cpu_s": rounded(coordinator.cpu_seconds()? - cpu_before),
            "idle_rss_mb": fleet.idle_rss_mb.round(), "rss_before_mb": rss_before.round(),
            "peak_rss_mb": coordinator.peak_rss_mb()?.round(),
            "enrollments": latencies.len(),
            "enroll_median_ms": in_ms(latencies.len() / 2), "enroll_max_ms": in_ms(latencies.len() - 1),
        }),
    );
    Ok(())
}

/// Compares every byte with upstream's, which costs far less than hashing. Returns when it ended.
async fn fetch(node: Arc<Node>, mirror: Arc<Mirror>, bytes: Arc<AtomicU64>, figures: Figures) -> Instant {
    let sha256 = node.trace().binary.expect("all have been told of it").sha256;
    let (mut had, mut backoff) = (0, Backoff::default());
    loop {
        let head = node.head(hyper::Request::get(format!("{}/{sha256}", route::ARTIFACTS)));
        let head = if had > 0 { head.header(RANGE, format!("bytes={had}-")) } else { head };
        let (mut session, mut trouble) = (node.session(), Trouble::Other);
        match session.begin(&request(head, Vec::new()), USUAL_LIMIT).await {
            Ok(mut response) => {
                while let Some(Ok(frame)) = response.frame().await {
                    let piece = frame.into_data().unwrap_or_default();
                    if !mirror.matches(had, &piece) {
                        figures.wrong("a node got other bytes than upstream's");
                    }
                    had += piece.len() as u64;
                    bytes.fetch_add(piece.len() as u64, Ordering::Relaxed);
                }
                if had >= mirror.size {
                    return Instant::now();
                }
                figures.setback("a download broke off");
            }
            Err(met) => trouble = met,
        }
        sleep(trouble.pause(&mut backoff, EAGER)).await;
    }
}
