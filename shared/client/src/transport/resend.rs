//! Sends again what the server did not take. A healthy API server ends HTTP/2 connections at random
//! (`--goaway-chance`), and drops the requests that were on their way.

use std::{error::Error, iter::successors, time::Duration};

use tokio::time::sleep;
use tower::BoxError;

use crate::backoff;

const RESENDS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(320);

pub(super) async fn until_taken<T, F: Future<Output = Result<T, BoxError>>>(
    send: impl Fn() -> F,
) -> Result<T, BoxError> {
    for resends in 0..RESENDS {
        match send().await {
            Err(error) if was_not_taken(&*error) => {}
            outcome => return outcome,
        }
        sleep(backoff(FIRST_PAUSE, LONGEST_PAUSE, resends)).await;
    }
    send().await
}

/// Only what is certain (RFC 9113, section 8.7): after any other fault, a write may have been stored.
fn was_not_taken(error: &(dyn Error + 'static)) -> bool {
    // h2 gives the server's GOAWAY only to the streams past the last one that it names.
    let was_refused =
        |it: &h2::Error| it.is_remote() && (it.is_go_away() || it.reason() == Some(h2::Reason::REFUSED_STREAM));
    // hyper cancels a request whose connection has closed before its body was handed over.
    successors(Some(error), |&error| error.source()).any(|cause| {
        cause.downcast_ref().is_some_and(was_refused) || cause.downcast_ref().is_some_and(hyper::Error::is_canceled)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use http_body_util::Full;
    use hyper::body::Bytes;
    use hyper_util::{
        client::legacy::Client,
        rt::{TokioExecutor, TokioIo},
    };
    use parking_lot::Mutex;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpStream},
    };

    use super::*;

    /// What a server does once it has read a whole request.
    #[derive(Clone, Copy, Debug)]
    enum Reply {
        Answer,
        Reset(h2::Reason),
        GoAwayBefore,
        GoAwayAfterAndClose,
        Close,
    }

    fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, payload.len() as u8, kind, flags][..], &stream.to_be_bytes(), payload].concat()
    }

    /// Takes its replies from the end of `script`.
    async fn serve(mut socket: TcpStream, script: Arc<Mutex<Vec<Reply>>>) -> std::io::Result<()> {
        let (data, headers, reset, settings, go_away) = (0, 1, 3, 4, 7);
        socket.read_exact(&mut [0; 24]).await?;
        socket.write_all(&frame(settings, 0, 0, &[])).await?;
        loop {
            let ([_, _, length, kind], flags) = (socket.read_u32().await?.to_be_bytes(), socket.read_u8().await?);
            let stream = socket.read_u32().await?;
            socket.read_exact(&mut vec![0; length.into()]).await?;
            if kind != data || flags & 1 == 0 {
                continue;
            }
            let last = |stream: u32| frame(go_away, 0, 0, &[stream.to_be_bytes(), [0; 4]].concat());
            let reply = script.lock().pop().unwrap();
            match reply {
                Reply::Answer => socket.write_all(&frame(headers, 5, stream, &[0x88])).await?,
                Reply::Reset(why) => socket.write_all(&frame(reset, 0, stream, &u32::from(why).to_be_bytes())).await?,
                Reply::GoAwayBefore => socket.write_all(&last(stream.saturating_sub(2))).await?,
                Reply::GoAwayAfterAndClose => return socket.write_all(&last(stream)).await,
                Reply::Close => return Ok(()),
            }
        }
    }

    fn write(url: &str) -> http::Request<Full<Bytes>> {
        http::Request::post(url).body("{}".into()).unwrap()
    }

    #[tokio::test]
    async fn a_write_is_sent_again_only_if_the_server_cannot_have_taken_it() {
        let refused = Reply::Reset(h2::Reason::REFUSED_STREAM);
        // A reply, how often it comes before an answer would, and how many requests arrive.
        for (reply, times, arrivals) in [
            (Reply::GoAwayBefore, 2, 3),
            (refused, 6, 7),
            (refused, 7, 7),
            (Reply::GoAwayAfterAndClose, 1, 1),
            (Reply::Reset(h2::Reason::INTERNAL_ERROR), 1, 1),
            (Reply::Reset(h2::Reason::CANCEL), 1, 1),
            (Reply::Close, 1, 1),
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let script = Arc::new(Mutex::new([vec![Reply::Answer], vec![reply; times]].concat()));
            let left = script.clone();
            tokio::spawn(async move {
                while let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(serve(socket, script.clone()));
                }
            });
            let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
            let outcome = until_taken(|| async { Ok(client.request(write(&url)).await?) }).await;
            assert_eq!((times + 1 - left.lock().len(), outcome.is_ok()), (arrivals, arrivals > times), "{reply:?}");
        }
    }

    #[tokio::test]
    async fn a_request_whose_connection_closed_first_was_not_taken() {
        let (near, _far) = tokio::io::duplex(1024);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
        let answer = sender.send_request(write("/"));
        drop(connection);
        assert!(was_not_taken(&answer.await.unwrap_err()));
    }
}
