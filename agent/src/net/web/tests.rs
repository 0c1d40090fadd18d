use muster_common::digest::Sha256;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::*;
use crate::testing::Machine;

/// Gives each answer to one connection, and returns the requests. One that ends in `…` then stalls.
async fn serve(answers: &[&'static str]) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, answers) = (listener.local_addr().unwrap().to_string(), answers.to_vec());
    let server = async move {
        let (mut requests, mut stalled) = (Vec::new(), Vec::new());
        for answer in answers {
            let (mut stream, mut request) =
                (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while stream.read_line(&mut request).await.unwrap() > 2 {}
            requests.push(request);
            stream.write_all(format!("HTTP/1.1 {}", answer.trim_end_matches('…')).as_bytes()).await.unwrap();
            stalled.extend(answer.ends_with('…').then_some(stream));
        }
        requests
    };
    (address, tokio::spawn(server))
}

async fn get(machine: &Machine, url: String, proxy: Proxy) -> Result<String, String> {
    let remote = Remote { sha256: Sha256::of("0123456789"), url: Some(Secret::new(url)) };
    let fetched = fetch(&machine.root, &proxy, &remote, &machine.root.at("/cache/file")).await;
    fetched.map(|()| machine.root.text("/cache/file")).map_err(|error| format!("{error:#}"))
}

#[tokio::test]
async fn a_download_that_is_cut_off_and_then_stalls_is_resumed() {
    let (address, requests) = serve(&[
        "200 OK\r\nContent-Length: 10\r\n\r\n012",
        "206 Partial\r\nContent-Length: 7\r\n\r\n345…",
        "302 Found\r\nLocation: moved?a=b\r\n\r\n",
        "206 Partial\r\nContent-Length: 4\r\n\r\n6789",
    ])
    .await;
    let fetched = get(&Machine::bare(), format!("http://me:p%40ss@{address}/a/b"), Proxy::default()).await;
    assert_eq!(fetched.unwrap(), "0123456789");
    let last = requests.await.unwrap().remove(3);
    for part in ["GET /a/moved?a=b HTTP", "range: bytes=6-", "authorization: Basic bWU6cEBzcw=="] {
        assert!(last.contains(part), "{last}");
    }
}

#[tokio::test]
async fn other_bytes_never_get_the_name_and_the_error_keeps_the_url_secret() {
    let (address, _) = serve(&["200 OK\r\nContent-Length: 3\r\n\r\nbad"]).await;
    let machine = Machine::bare();
    let error = get(&machine, format!("http://{address}/?key=hunter2"), Proxy::default()).await.unwrap_err();
    assert!(error.starts_with(&format!("cannot download from {address}: the download has the digest")));
    assert!(!error.contains("hunter2") && !machine.has("/cache/file") && !machine.has("/cache/file.part"));
}

#[tokio::test]
async fn a_proxy_is_asked_and_its_refusal_is_named() {
    let (address, requests) =
        serve(&["200 OK\r\nContent-Length: 10\r\n\r\n0123456789", "407 Who?\r\n\r\n"]).await;
    let url = Some(Secret::new(format!("http://a:b@{address}")));
    let proxy = Proxy { http: url.clone(), https: url, ..Proxy::default() };
    let machine = Machine::bare();
    let ca = rcgen::generate_simple_self_signed([]).unwrap();
    machine.write(TRUST_STORES[1], &ca.cert.pem());
    get(&machine, "http://files.test/a".into(), proxy.clone()).await.unwrap();
    assert_eq!(
        get(&machine, "https://files.test/a".into(), proxy).await.unwrap_err(),
        format!(
            "cannot download from files.test: through the proxy {address}: it wants another user or password (407)"
        )
    );
    let requests = requests.await.unwrap();
    assert!(
        requests[0].starts_with("GET http://files.test/a ")
            && requests[1].starts_with("CONNECT files.test:443 ")
    );
    assert!(requests.iter().all(|request| request.contains("uthorization: Basic YTpi")));
}
