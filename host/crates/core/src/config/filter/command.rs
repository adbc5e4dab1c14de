//! The `external` config filter, which runs a command to get the value of a key.

use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use encoding_rs::Encoding;

use crate::config::{Invalid, Section};

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub struct External {
    program: String,
    arguments: Vec<String>,
    charset: &'static Encoding,
}

impl External {
    pub fn configure(keys: &mut Section) -> Option<Self> {
        let meaning = "For `external`: a program and its arguments, split at blanks. The key is added as the last.";
        let command: Option<String> = keys.required("command", meaning);
        let label: String = keys.or("charset", "UTF-8", "The encoding of what it prints.");
        let charset = Encoding::for_label_no_replacement(label.as_bytes());
        if charset.is_none() {
            keys.error(
                "charset",
                Invalid::new(format!("Weir has no charset {label:?}"), "write one such as UTF-8 or GBK"),
            );
        }
        let mut words = command.iter().flat_map(|command| command.split_ascii_whitespace()).map(str::to_owned);
        Some(Self { program: words.next()?, arguments: words.collect(), charset: charset? })
    }

    /// Runs the command and returns the first line that it prints. The command's arguments and standard error may hold
    /// secrets, so no message quotes them.
    pub fn run(&self, key: &str) -> Result<String, Invalid> {
        let failure = |what: &str| {
            let help = format!("run its command by hand, as the agent's user and with {key} as the last argument");
            Invalid::new(format!("{:?} {what}", self.program), help)
        };
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(key).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| failure(&format!("cannot be started: {error}")))?;
        let (status, output) = finish(&mut child).map_err(|error| {
            child.kill().and_then(|()| child.wait()).ok();
            failure(&error.to_string())
        })?;
        if !status.success() {
            return Err(failure(&format!("ends with {status}")));
        }
        match self.charset.decode(&output) {
            (.., true) => Err(failure(&format!("prints what is not {}", self.charset.name()))),
            (text, ..) => text.lines().next().map(str::to_owned).ok_or_else(|| failure("prints nothing")),
        }
    }
}

fn finish(child: &mut Child) -> io::Result<(ExitStatus, Vec<u8>)> {
    let (deadline, (send, sent)) = (Instant::now() + DEADLINE, crossbeam_channel::bounded(1));
    let late = || io::Error::other(format!("does not end within {} s", DEADLINE.as_secs()));
    let mut stdout = child.stdout.take().expect("it was given a pipe").take(MAX_OUTPUT_BYTES + 1);
    thread::Builder::new().name("config-filter".to_owned()).spawn(move || {
        let mut output = Vec::new();
        send.send(stdout.read_to_end(&mut output).map(|_| output)).ok();
    })?;
    let output = sent.recv_deadline(deadline).map_err(|_| late())??;
    if output.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other("prints more than 1 MiB"));
    }
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok((status, output));
        }
        thread::sleep(Duration::from_millis(2));
    }
    Err(late())
}
