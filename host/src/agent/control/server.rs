//! The agent's side of the control socket. Each request has its own thread, so a long request delays no other.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use weir_core::config::hidden;
use weir_core::fault::Fault;

use super::protocol::{RELEASE, Reply, Request};
use super::socket;

const MAX_REQUEST_BYTES: u64 = 16 << 20;

/// How long a command may take to send its request, or to read a reply.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// The listening socket, whose file is removed on drop.
pub struct Server {
    socket: PathBuf,
}

/// The connection to a command that is waiting for an answer.
pub struct Caller(UnixStream);

impl Server {
    pub fn start(
        state: &Path,
        answer: impl Fn(Request, &Caller) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let path = socket::path(state);
        let listener = socket::listen(state).with_context(|| format!("cannot listen on {path:?}"))?;
        let answer = Arc::new(answer);
        let accept = move || {
            let fault = Fault::minor("the control socket");
            for stream in listener.incoming() {
                let answer = answer.clone();
                let serve = |stream| thread::Builder::new().spawn(move || Caller(stream).serve(&*answer));
                if let Err(error) = stream.and_then(serve) {
                    fault.raise(format!("cannot take a command: {error}"));
                    // The process is out of descriptors or threads, so an immediate retry would fail too.
                    thread::sleep(Duration::from_millis(200));
                } else {
                    fault.clear();
                }
            }
        };
        thread::Builder::new().name("control".into()).spawn(accept).context("cannot start a thread")?;
        Ok(Self { socket: path })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        fs::remove_file(&self.socket).ok();
    }
}

impl Caller {
    pub fn report(&self, progress: &impl Serialize) -> Result<()> {
        Ok(self.send(&Reply::Progress(serde_json::to_value(progress)?))?)
    }

    /// Removes the write timeout, so that the command may take any time to read a reply.
    pub fn wait_without_end(&self) -> io::Result<()> {
        self.0.set_write_timeout(None)
    }

    /// Whether the command has been interrupted or has disconnected.
    pub fn has_hung_up(&self) -> bool {
        let read = self.0.set_nonblocking(true).and_then(|()| (&self.0).read(&mut [0]));
        self.0.set_nonblocking(false).is_err() || !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn serve(&self, answer: &dyn Fn(Request, &Caller) -> Result<Value>) {
        let outcome = self.request().and_then(|request| answer(request, self));
        // Sending fails if the command has disconnected, and then nobody is left to tell.
        self.send(&outcome.map_or_else(|error| Reply::Failed(hidden(format!("{error:#}"))), Reply::Done)).ok();
    }

    fn request(&self) -> Result<Request> {
        self.0.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        self.0.set_write_timeout(Some(REQUEST_TIMEOUT))?;
        let mut line = Vec::new();
        BufReader::new((&self.0).take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line)?;
        serde_json::from_slice(&line).map_err(|error| {
            anyhow::anyhow!("the agent does not know this request: {error}\n  help: use its own release, {RELEASE}")
        })
    }

    fn send(&self, reply: &Reply) -> io::Result<()> {
        (&self.0).write_all((serde_json::to_string(reply)? + "\n").as_bytes())
    }
}
