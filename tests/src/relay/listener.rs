//! The relay's connections: serving, cutting and stalling them.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::{Forwarder, Link, Tls, Wire, wire};
use crate::wait::POLL;

pub(super) struct Listener {
    port: u16,
    socket: Option<TcpListener>,
    link: Link,
    tls: Tls,
    wire: Arc<Wire>,
    forwarder: Arc<Forwarder>,
    connections: JoinSet<()>,
    /// A second descriptor for each connection, which can keep it open after its task has gone.
    spares: HashMap<task::Id, OwnedFd>,
    black_holes: Vec<OwnedFd>,
}

impl Listener {
    pub(super) async fn bind(port: u16, tls: Tls, wire: Arc<Wire>, forwarder: Arc<Forwarder>) -> io::Result<Self> {
        Ok(Self {
            port,
            socket: Some(listen(port).await?),
            link: Link::Up,
            tls,
            wire,
            forwarder,
            connections: JoinSet::new(),
            spares: HashMap::new(),
            black_holes: Vec::new(),
        })
    }

    /// Runs until the relay is dropped, which closes everything.
    pub(super) async fn run(mut self, mut changes: mpsc::UnboundedReceiver<(Link, oneshot::Sender<()>)>) {
        loop {
            tokio::select! {
                // A connection made during a stall is accepted before the stall ends.
                biased;
                Some(stream) = accept(self.socket.as_ref()) => self.serve(stream),
                Some(ended) = self.connections.join_next_with_id() => {
                    self.spares.remove(&ended.expect("serving a connection does not panic").0);
                }
                change = changes.recv() => {
                    let Some((link, done)) = change else { return };
                    self.switch(link).await;
                    let _ = done.send(());
                }
            }
        }
    }

    fn serve(&mut self, stream: TcpStream) {
        let spare = stream.as_fd().try_clone_to_owned().expect("duplicate a socket");
        if self.link == Link::Stalled {
            return self.black_holes.push(spare);
        }
        let _ = stream.set_nodelay(true);
        let ((near, far), wire) = (tokio::io::duplex(wire::BUFFER), self.wire.clone());
        let (handshake, forwarder) = (TlsAcceptor::from(self.tls.lock().clone()).accept(far), self.forwarder.clone());
        let serve = async move {
            if let Ok(stream) = handshake.await {
                let service = service_fn(|request| forwarder.clone().handle(request));
                let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        };
        let task = self.connections.spawn(async move {
            tokio::join!(serve, wire.carry(stream, near));
        });
        self.spares.insert(task.id(), spare);
    }

    async fn switch(&mut self, link: Link) {
        self.link = link;
        if link != Link::Up {
            self.connections.shutdown().await;
            self.black_holes.extend(self.spares.drain().map(|(_, spare)| spare));
        }
        if link == Link::Cut {
            self.socket = None;
            self.black_holes.clear();
        } else if self.socket.is_none() {
            self.socket = Some(listen(self.port).await.expect("listen again on the relay's port"));
        }
    }
}

/// Patient, since a child that another thread is starting holds a copy of every socket until its `exec`.
async fn listen(port: u16) -> io::Result<TcpListener> {
    for _ in 0..20 {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => tokio::time::sleep(POLL).await,
            outcome => return outcome,
        }
    }
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
}

async fn accept(socket: Option<&TcpListener>) -> Option<TcpStream> {
    Some(socket?.accept().await.expect("accept a connection").0)
}
