//! A minimal client of WebHDFS, Hadoop's REST interface. WebHDFS lets the tests read files through Hadoop's own HDFS
//! client, and not through Weir's.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use super::hdfs::SUPERUSER;
use super::wait::wait_for;

/// A DataNode sends this before its answer to a write.
const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// The errors that a cluster returns while it recovers from a fault. A call that gets one of them is retried.
const PASSING: [&str; 5] =
    ["StandbyException", "RetriableException", "SafeModeException", "Cannot obtain block length", "in startup mode"];

/// Calls an operation such as `MKDIRS&permission=777`, as the superuser unless the operation names another user.
/// Returns `None` if the path does not exist.
pub fn call(port: impl Fn() -> u16, method: &str, path: &str, operation: &str, body: &[u8]) -> Option<Vec<u8>> {
    let user = if operation.contains("&user.name=") { String::new() } else { format!("&user.name={SUPERUSER}") };
    let target = format!("webhdfs/v1{}?op={operation}{user}", encoded(path));
    // Retry, because the NameNode may redirect a read to a dead DataNode.
    wait_for(&format!("an answer to {target}"), || {
        request(method, &format!("http://127.0.0.1:{}/{target}", port()), body).ok()
    })
}

/// Returns a server's first JMX bean that matches `name`, which may end in `*`. The figures can be ten seconds old.
pub fn bean(address: &str, name: &str) -> Value {
    let answer = request("GET", &format!("http://{address}/jmx?qry=Hadoop:{name}"), b"").unwrap().unwrap();
    serde_json::from_slice::<Value>(&answer).unwrap()["beans"][0].take()
}

fn encoded(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/=._-".contains(&byte);
    path.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

fn request(method: &str, url: &str, content: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let (address, target) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let port: u16 = address.rsplit_once(':').unwrap().1.parse().unwrap();
    let mut connection = TcpStream::connect(("127.0.0.1", port))?;
    connection.set_read_timeout(Some(Duration::from_secs(60)))?;
    // With HTTP/1.0 the response is not chunked, and ends when the connection closes.
    let head = format!("{method} /{target} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n", content.len());
    connection.write_all(&[head.as_bytes(), content].concat())?;
    let mut answer = Vec::new();
    connection.read_to_end(&mut answer)?;

    if answer.starts_with(CONTINUE) {
        answer.drain(..CONTINUE.len());
    }
    let body = answer.split_off(memchr::memmem::find(&answer, b"\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)? + 4);
    let head = String::from_utf8(answer).unwrap();
    match head.split(' ').nth(1).unwrap() {
        "200" | "201" => Ok(Some(body)),
        "307" => request(method, head.lines().find_map(|line| line.strip_prefix("Location: ")).unwrap(), content),
        "404" => Ok(None),
        _ if PASSING.iter().any(|text| String::from_utf8_lossy(&body).contains(text)) => {
            Err(io::ErrorKind::ResourceBusy.into())
        }
        _ => panic!("{method} {url}: {head}{:.2000}", String::from_utf8_lossy(&body)),
    }
}
