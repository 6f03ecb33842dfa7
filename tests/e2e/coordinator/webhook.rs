//! Alerts, received on loopback.

use nexus_tests::{eventually, objects::*};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::support::*;
use crate::common::{installed, joined};

pub const PATH: &str = "/hooks/a-secret-token";

/// The text of the next post, and the socket on which it awaits an answer.
async fn next_post(listener: &TcpListener) -> (String, TcpStream) {
    let (socket, _) = timeout(nexus_tests::DEADLINE, listener.accept()).await.expect("a post").unwrap();
    let (mut reader, mut head) = (BufReader::new(socket), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).await.unwrap(), 0, "{head}");
    }
    assert_has(&head, &[&format!("POST {PATH} "), "content-type: application/json"]);
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).await.unwrap();
    (serde_json::from_slice::<Value>(&body).unwrap()["text"].as_str().unwrap().into(), reader.into_inner())
}

pub async fn answer(listener: &TcpListener, status: u16) -> String {
    let (text, mut socket) = next_post(listener).await;
    let answer = format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    socket.write_all(answer.as_bytes()).await.unwrap();
    text
}

#[tokio::test]
async fn troubles_and_recoveries_are_posted_grouped_escaped_and_until_they_are_taken() {
    let fleet = installed();
    let (source, _agent) = (&fleet.controller.client, joined(&fleet, "eu").await);
    for name in ["a", "b"] {
        source.apply(&mla(name, "v1", &["secret/db"])).await;
        fleet.reaches(name, "Failed").await;
    }
    source.apply(&annotated(mla("c", "v1", &[]), "partition", "<!channel>")).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let pod = fleet.coordinator().await.env("NEXUS_WEBHOOK_URL", format!("http://{address}{PATH}"));
    let coordinator = pod.flags("--webhook-interval 1s --log-level trace").start();

    let (first, unanswered) = next_post(&listener).await;
    assert_has(&first, &["Failed: mla/a, mla/b (eu: ", "Failed: mla/c (", "&lt;!channel&gt;"]);
    source.apply(&mla("canary", "v1", &[])).await;
    condition(source, MLA, "canary", "AlgorithmReady").await;
    drop(unanswered);
    assert_eq!(answer(&listener, 500).await, first);
    assert_eq!(answer(&listener, 200).await, first);

    source.apply(&secret("db", "one")).await;
    let mut recovered = String::new();
    while !(recovered.contains("mla/a") && recovered.contains("mla/b")) {
        recovered += &answer(&listener, 200).await;
    }
    assert!(recovered.contains("Recovered: ") && !recovered.contains("Failed"), "{recovered}");
    eventually("the posts to be counted", async || {
        let errors = coordinator.metric("nexus_webhook_posts_total{result=\"error\"").await;
        if errors >= 2.0 { Ok(()) } else { Err(errors) }
    })
    .await;
    let log = coordinator.log();
    assert_has(&log, &["cannot post to the webhook"]);
    assert!(!log.contains(PATH) && !log.contains(&address), "{log}");
}
