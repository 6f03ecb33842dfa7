//! An HTTP proxy on loopback that tunnels every `CONNECT` to one server.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use base64::prelude::{BASE64_STANDARD, Engine};

/// Returns its address. It lasts as long as the process, and lets in only `user:password`.
pub fn start(server_url: &str, login: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (server, login) = (server_url.trim_start_matches("https://").to_owned(), BASE64_STANDARD.encode(login));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, login) = (server.clone(), login.clone());
            thread::spawn(move || tunnel(client, &server, &login));
        }
    });
    address
}

fn tunnel(mut client: TcpStream, server: &str, login: &str) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    if !head.iter().any(|line| line.ends_with(login)) {
        return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    }
    let server = TcpStream::connect(server)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(&client, &server));
        pump(&server, &client)
    })
}
