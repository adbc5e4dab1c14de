//! The client side of the control socket, which commands use.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::protocol::{Identity, RELEASE, Reply, Request};
use super::socket;

const TICK: Duration = Duration::from_millis(100);

/// An agent that does not identify itself in this time is taken to be frozen.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    state: PathBuf,
    pub identity: Identity,
}

impl Client {
    /// Connects to the agent that uses this state folder. Returns `None` if no such agent is running.
    pub fn reach(state: &Path) -> Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        let started = Instant::now();
        let wait = || match started.elapsed() < IDENTIFY_TIMEOUT {
            true => Ok(false),
            false => bail!("the agent in {state:?} does not answer\n  help: see whether its process is suspended"),
        };
        match exchange(state, &Request::Identify, wait, |_| Ok(())) {
            Ok(identity) => Ok(Some(Self { state: state.to_owned(), identity })),
            Err(error) => match error.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(NotFound | ConnectionRefused) => Ok(None),
                _ => Err(error),
            },
        }
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.follow(request, &AtomicBool::new(false), |_| Ok(()))
    }

    /// Sends a request, and calls `progress` with each progress report. Once `enough` is set, the agent is told to
    /// finish.
    pub fn follow<T: DeserializeOwned>(
        &self,
        request: &Request,
        enough: &AtomicBool,
        progress: impl FnMut(T) -> Result<()>,
    ) -> Result<T> {
        exchange(&self.state, request, || Ok(enough.load(Ordering::Relaxed)), progress)
    }
}

fn exchange<T: DeserializeOwned>(
    state: &Path,
    request: &Request,
    is_enough: impl Fn() -> Result<bool>,
    mut progress: impl FnMut(T) -> Result<()>,
) -> Result<T> {
    use io::ErrorKind::{PermissionDenied, TimedOut, WouldBlock};
    let path = socket::path(state);
    let stream = socket::connect(state).map_err(|error| match error.kind() {
        PermissionDenied => anyhow!("cannot open {path:?}: {error}\n  help: run this command as the agent's user"),
        _ => anyhow::Error::new(error).context(format!("cannot reach the agent at {path:?}")),
    })?;
    // This is not an `io::Error`, because `main` takes a broken pipe for a closed standard output and exits with
    // success.
    let gone = || anyhow!("the agent stopped before it answered\n  help: see its log, and then weir status");
    let foreign = || format!("cannot read the agent's answer (is it another release than {RELEASE}?)");
    (&stream).write_all((serde_json::to_string(request)? + "\n").as_bytes()).map_err(|_| gone())?;
    stream.set_read_timeout(Some(TICK))?;
    let (mut replies, mut line) = (BufReader::new(&stream), Vec::new());
    loop {
        if is_enough()? {
            stream.shutdown(Shutdown::Write).ok();
        }
        match replies.read_until(b'\n', &mut line) {
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => continue,
            Ok(_) if line.ends_with(b"\n") => {}
            _ => return Err(gone()),
        }
        match serde_json::from_slice(&std::mem::take(&mut line)).with_context(foreign)? {
            Reply::Progress(value) => progress(serde_json::from_value(value).with_context(foreign)?)?,
            Reply::Done(value) => return serde_json::from_value(value).with_context(foreign),
            Reply::Failed(message) => bail!(message),
        }
    }
}
