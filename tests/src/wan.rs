//! A long way to an API server, on loopback. It carries bytes and does not end TLS, so HTTP/2 passes.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    ControlPlane, block_on,
    relay::wire::{Direction, PACKET},
    runtime::RUNTIME,
};

/// Packets on their way in one direction of one connection.
const IN_FLIGHT: usize = 1024;

#[derive(Clone, Copy, Default)]
pub struct Way {
    pub round_trip: Duration,
    /// For all connections together, in each direction.
    pub bits_per_second: Option<u32>,
    /// As a NAT does, it forgets a connection that is idle for this long, and tells neither end.
    pub forgets_after: Option<Duration>,
}

pub struct Wan {
    url: String,
    shared: Arc<Shared>,
    listener: AbortHandle,
}

#[derive(Default)]
struct Shared {
    way: Way,
    directions: [Direction; 2],
    open: AtomicUsize,
    /// Connections made before this carry nothing more.
    forgotten: Mutex<Option<Instant>>,
}

impl Wan {
    pub fn start(plane: &ControlPlane, way: Way) -> Result<Self> {
        let socket = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let (url, server) = (format!("https://{}", socket.local_addr()?), plane.url().replace("https://", ""));
        let shared = Arc::new(Shared { way, ..Shared::default() });
        shared.directions.iter().for_each(|direction| direction.limit(way.bits_per_second));
        let for_connections = shared.clone();
        let listener = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                connections.spawn(for_connections.clone().connect(client, server.clone()));
            }
        });
        Ok(Self { url, shared, listener: listener.abort_handle() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Those that the client has not closed.
    pub fn connections(&self) -> usize {
        self.shared.open.load(Relaxed)
    }

    /// Every open connection goes silent for good. New ones work.
    pub fn forget_connections(&self) {
        *self.shared.forgotten.lock() = Some(Instant::now());
    }
}

impl Drop for Wan {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

impl Shared {
    async fn connect(self: Arc<Self>, mut client: TcpStream, server: String) {
        let (opened, last) = (Instant::now(), Mutex::new(Some(Instant::now())));
        let passes = || {
            let mut last = last.lock();
            let is_idle = |last: &Instant| self.way.forgets_after.is_some_and(|limit| last.elapsed() > limit);
            let is_forgotten = self.forgotten.lock().is_some_and(|at| at > opened);
            *last = last.filter(|last| !is_idle(last) && !is_forgotten).map(|_| Instant::now());
            last.is_some()
        };
        // TCP's own handshake.
        sleep(self.way.round_trip).await;
        let Ok(mut server) = TcpStream::connect(server).await else { return };
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        self.open.fetch_add(1, Relaxed);
        tokio::select! {
            () = self.carry(0, from_client, to_server, &passes) => {}
            () = async {
                self.carry(1, from_server, to_client, &passes).await;
                if !passes() {
                    std::future::pending::<()>().await;
                }
            } => {}
        }
        self.open.fetch_sub(1, Relaxed);
    }

    async fn carry(
        &self,
        direction: usize,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        passes: &(impl Fn() -> bool + Sync),
    ) {
        let (sender, mut packets) = mpsc::channel(IN_FLIGHT);
        let send = async move {
            let mut buffer = [0; PACKET];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                self.directions[direction].admit(length).await;
                if passes()
                    && sender.send((Instant::now() + self.way.round_trip / 2, buffer[..length].to_vec())).await.is_err()
                {
                    return;
                }
            }
        };
        let deliver = async move {
            while let Some((due, packet)) = packets.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                if to.write_all(&packet).await.is_err() {
                    return;
                }
            }
        };
        tokio::join!(send, deliver);
    }
}
