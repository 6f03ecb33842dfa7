//! The relay's bandwidth, which all its connections share in turns.

use std::future::pending;
use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until};

/// What one connection sends in its turn.
pub(crate) const PACKET: usize = 4096;
/// Lets a sender make up for a timer that fired late.
const SLACK: Duration = Duration::from_millis(50);
pub(super) const BUFFER: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Wire {
    up: Direction,
    down: Direction,
}

/// If it is limited: bits a second, and when the packets so far will have passed.
#[derive(Default)]
pub(crate) struct Direction(Mutex<Option<(u32, Instant)>>);

impl Wire {
    pub(super) fn limit(&self, bits_per_second: Option<u32>) {
        [&self.up, &self.down].iter().for_each(|direction| direction.limit(bits_per_second));
    }

    /// Ends when the server has said all, or the client no longer listens.
    pub(super) async fn carry(&self, mut client: TcpStream, server: DuplexStream) {
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), tokio::io::split(server));
        tokio::select! {
            _ = self.down.copy(from_server, to_client) => {}
            () = async {
                let _ = self.up.copy(from_client, to_server).await;
                pending().await
            } => {}
        }
    }
}

impl Direction {
    pub(crate) fn limit(&self, bits_per_second: Option<u32>) {
        *self.0.lock() = bits_per_second.map(|rate| (rate, Instant::now()));
    }

    /// Waits until it is these bytes' turn.
    pub(crate) async fn admit(&self, bytes: usize) {
        if let Some(passed) = self.reserve(bytes).filter(|passed| *passed > Instant::now()) {
            sleep_until(passed).await;
        }
    }

    async fn copy(&self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER];
        loop {
            let most = if self.0.lock().is_some() { PACKET } else { BUFFER };
            let Ok(length @ 1..) = from.read(&mut buffer[..most]).await else { return to.shutdown().await };
            self.admit(length).await;
            to.write_all(&buffer[..length]).await?;
        }
    }

    fn reserve(&self, bytes: usize) -> Option<Instant> {
        let mut limit = self.0.lock();
        let (rate, passed) = limit.as_mut()?;
        *passed = (Instant::now() - SLACK).max(*passed) + Duration::from_secs(bytes as u64 * 8) / *rate;
        Some(*passed)
    }
}
