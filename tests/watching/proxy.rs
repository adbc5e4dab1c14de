//! A reverse proxy that serves an agent under a prefix, and nothing outside it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

const PREFIX: &str = "/agents/one";

/// Starts the proxy, and returns the URL at which it serves the agent's root.
pub fn before(agent: &str) -> String {
    let (listener, agent) = (TcpListener::bind("127.0.0.1:0").unwrap(), agent.to_owned());
    let url = format!("http://{}{PREFIX}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let agent = agent.clone();
            thread::spawn(move || pass_on(&client, &agent));
        }
    });
    url
}

fn pass_on(mut client: &TcpStream, agent: &str) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let Some(rest) = head.first().and_then(|line| line.strip_prefix("GET ")?.strip_prefix(PREFIX)) else {
        return client.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
    };
    let mut server = TcpStream::connect(agent)?;
    server.write_all(format!("GET {rest}\r\nHost: {agent}\r\nConnection: close\r\n\r\n").as_bytes())?;
    io::copy(&mut server, &mut client).map(drop)
}
