use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use muster_common::wire::TUNNEL_ROUTE;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_rustls::TlsConnector;

use super::*;
use crate::net::{Connection, Request, trusting};

/// The agent's first line, and the stream.
async fn call(scene: &Scene) -> (String, BufReader<TokioIo<Upgraded>>) {
    scene.server.world.send_modify(|world| (world.summons, world.calling) = (true, true));
    let stream = eventually("a pick-up", || scene.server.picked_up.lock().unwrap().take()).await;
    let (mut stream, mut line) = (BufReader::new(TokioIo::new(stream)), String::new());
    stream.read_line(&mut line).await.unwrap();
    (line, stream)
}

#[tokio::test]
async fn a_controller_asks_only_when_summoned_and_leads_to_its_own_api_server() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), serve());
    let story = async {
        scene.started().await;
        assert!(scene.server.requests(TUNNEL_ROUTE).is_empty());
        assert_eq!(call(&scene).await.0, "k0s has not written its kubeconfig yet\n");

        scene.write_kubeconfig("/var/lib/k0s/pki/admin.conf");
        scene.kubernetes("GET /version", json!("the API"));
        let (line, stream) = call(&scene).await;
        assert_eq!(line, "\n");
        let tls =
            TlsConnector::from(Arc::new(trusting(&scene.server.ca_pem()).unwrap().with_no_client_auth()));
        let stream = tls.connect("127.0.0.1".try_into().unwrap(), stream).await.unwrap();
        let mut api = Connection::over(stream, &"api".parse().unwrap()).await.unwrap();
        assert_eq!(api.send(&Request::get("/version")).await.unwrap().body, r#""the API""#);
    };
    scene.with_agent(story).await;
}
