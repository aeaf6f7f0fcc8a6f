//! Clients that send too much, too slowly or too often.

use kelson_protocol::join::{SERVICE_NAME, route};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Cluster, KEYS, ROLE, WORKER};
use crate::join::limits::{LARGEST_BODY, LARGEST_HEAD, MOST_CONNECTIONS_OF_A_PEER};
use crate::system::tls;

/// Sends `text`, and returns all that the service says until it hangs up.
async fn answer_to(cluster: &Cluster, text: &str) -> std::io::Result<String> {
    let stream = TcpStream::connect(cluster.service).await?;
    let connector = tls::connector(&KEYS.cluster.certificate).unwrap();
    let mut stream = connector.connect(SERVICE_NAME.try_into().unwrap(), stream).await?;
    stream.write_all(text.as_bytes()).await?;
    let mut answer = Vec::new();
    // The service need not end TLS politely.
    stream.read_to_end(&mut answer).await.ok();
    Ok(String::from_utf8(answer).unwrap())
}

fn post(length: usize, body: &str) -> String {
    let headers = format!("content-type: application/json\r\ncontent-length: {length}");
    format!("POST {} HTTP/1.1\r\n{headers}\r\n\r\n{body}", route::JOIN)
}

#[tokio::test]
async fn a_request_that_is_too_large_is_refused_unread() {
    let cluster = Cluster::with(WORKER).await;
    let mut request = serde_json::to_string(&cluster.request_as(ROLE).await).unwrap();
    request += &" ".repeat(LARGEST_BODY + 1 - request.len());
    let answer = answer_to(&cluster, &post(request.len(), &request)).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");

    let head = format!("GET {} HTTP/1.1\r\nx: {}", route::CONTROL_PLANE, "x".repeat(LARGEST_HEAD));
    let answer = answer_to(&cluster, &head).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 431"), "{answer}");
    assert_eq!(cluster.account.lock().unwrap().sts.calls, 0);
}

#[tokio::test]
async fn a_client_that_stalls_at_any_stage_is_dropped() {
    let cluster = Cluster::with(WORKER).await;
    let mut silent = TcpStream::connect(cluster.service).await.unwrap();
    let (mut byte, half_a_body) = ([0], post(100, "{"));
    let (handshake, head, body) = tokio::join!(
        silent.read(&mut byte),
        answer_to(&cluster, "POST /v1"),
        answer_to(&cluster, &half_a_body)
    );
    assert_eq!(handshake.unwrap(), 0);
    assert!(!head.unwrap().contains("200 OK"));
    assert!(body.unwrap().starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn an_address_that_holds_too_many_connections_gets_no_more_and_others_do() {
    let cluster = Cluster::with(WORKER).await;
    let ask = format!("GET {} HTTP/1.1\r\n\r\n", route::CONTROL_PLANE);
    let mut held = Vec::new();
    for _ in 0..MOST_CONNECTIONS_OF_A_PEER {
        held.push(TcpStream::connect(cluster.service).await.unwrap());
    }
    answer_to(&cluster, &ask).await.unwrap_err();

    let other = super::crowd::client(&KEYS.cluster.certificate, cluster.service, 0);
    let answer = other.get(format!("https://{SERVICE_NAME}{}", route::CONTROL_PLANE)).send().await;
    assert_eq!(answer.unwrap().text().await.unwrap(), "[]");
}
