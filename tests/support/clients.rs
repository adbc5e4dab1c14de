//! TCP, UDP and HTTP clients that send events to an agent's listeners on loopback.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream, UdpSocket};

use super::wait::{deadline, wait_for};

/// Connects to the port, retrying until a server listens there.
pub fn connect(port: u16) -> TcpStream {
    let stream = wait_for("the port to open", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok());
    stream.set_read_timeout(Some(deadline())).unwrap();
    stream
}

/// Reads until the server closes or resets the connection.
pub fn read_to_end(mut stream: impl Read) -> Vec<u8> {
    let mut answer = Vec::new();
    let end = stream.read_to_end(&mut answer);
    assert!(!end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "the server never hung up");
    answer
}

/// Sends the input and closes the sending side, as `nc -N` does. Returns the server's answer.
pub fn send(port: u16, input: impl AsRef<[u8]>) -> String {
    let mut stream = connect(port);
    stream.write_all(input.as_ref()).unwrap();
    stream.shutdown(Shutdown::Write).ok();
    String::from_utf8_lossy(&read_to_end(stream)).into_owned()
}

pub fn udp_client(port: u16) -> UdpSocket {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    socket.connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    socket
}

/// Builds an HTTP request with `Connection: close`. `start` is the method and the path, as in `POST /path`.
pub fn request(start: &str, content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (body, fixed) = (body.as_ref(), "HTTP/1.1\r\nHost: localhost\r\nConnection: close");
    let head = format!("{start} {fixed}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// Sends an HTTP request, and returns the status code of the response, or 0 if there is no response.
pub fn status_of(mut stream: impl Read + Write, request: &[u8]) -> u16 {
    stream.write_all(request).ok();
    let answer = read_to_end(stream);
    String::from_utf8_lossy(&answer).split(' ').nth(1).map_or(0, |status| status.parse().unwrap())
}

/// Builds a request for the HTTP source's JSON handler, with one event for each body.
pub fn json_request<S: AsRef<str>>(bodies: impl IntoIterator<Item = S>) -> Vec<u8> {
    let events: Vec<_> = bodies.into_iter().map(|body| serde_json::json!({ "body": body.as_ref() })).collect();
    request("POST /", "application/json", serde_json::to_vec(&events).unwrap())
}
