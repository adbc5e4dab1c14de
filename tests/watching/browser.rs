//! A headless Chromium with one tab, driven by the DevTools protocol over a pair of pipes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::checkout;
use crate::support::process::Process;
use crate::support::wait::{deadline, wait_for};

pub struct Browser {
    line: BufReader<UnixStream>,
    session: Option<String>,
    calls: u64,
    /// The DevTools events that the browser has sent.
    events: Vec<Value>,
    process: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (profile, (ours, theirs)) = (TempDir::new().unwrap(), UnixStream::pair().unwrap());
        ours.set_read_timeout(Some(deadline())).unwrap();
        let mut command = Command::new("sh");
        // Chromium reads descriptor 3 and writes to 4.
        command.args(["-c", r#"exec "$@" 3<&0 4<&0 </dev/null"#, "sh"]).arg(checkout("scripts/page"));
        command.args(["chromium", "--remote-debugging-pipe", "--force-prefers-reduced-motion"]);
        command.arg(format!("--user-data-dir={}", profile.path().display())).arg("about:blank");
        let process = Process::spawn_reading(&mut command, OwnedFd::from(theirs));
        drop(command);
        let line = BufReader::new(ours);
        let mut browser = Self { line, session: None, calls: 0, events: Vec::new(), process, _profile: profile };
        let tab = wait_for("a tab", || {
            let targets = browser.call("Target.getTargets", json!({}));
            Some(targets["targetInfos"].as_array()?.iter().find(|it| it["type"] == "page")?["targetId"].clone())
        });
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab, "flatten": true }));
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        for domain in ["Log", "Network", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1200);
        browser.call("Page.navigate", json!({ "url": url }));
        browser
    }

    fn resize(&mut self, width: u32) {
        let screen = json!({ "width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let answer = self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].clone()
    }

    /// The visible text of the elements that match the selector, with at least one line for each element.
    pub fn text(&mut self, selector: &str) -> String {
        let script = format!("[...document.querySelectorAll({selector:?})].map(it => it.innerText).join('\\n')");
        self.evaluate(&script).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, part: &str) -> String {
        wait_for(&format!("{part:?} in {selector}"), || Some(self.text(selector)).filter(|text| text.contains(part)))
    }

    /// Every URL that the page has requested.
    pub fn requests(&self) -> Vec<&str> {
        let sent = self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        sent.map(|event| event["params"]["request"]["url"].as_str().unwrap()).collect()
    }

    /// Exceptions, failed requests, and breaches of the page's security policy.
    pub fn complaints(&self) -> Vec<&Value> {
        let is_complaint = |event: &&Value| {
            event["method"] == "Runtime.exceptionThrown" || event["params"]["entry"]["level"] == "error"
        };
        self.events.iter().filter(is_complaint).collect()
    }

    /// Fails if the page scrolls sideways on a wide or a narrow screen, or if any text has too little contrast. If
    /// `WEIR_SCREENSHOTS` names a folder, saves a screenshot of each width and colour scheme there.
    #[track_caller]
    pub fn assert_legible(&mut self, name: &str) {
        for (width, scheme) in [(360, "dark"), (360, "light"), (1200, "dark"), (1200, "light")] {
            self.resize(width);
            let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
            self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
            if let Some(folder) = std::env::var_os("WEIR_SCREENSHOTS") {
                self.photograph(&Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")), width);
            }
            assert_eq!(self.evaluate(include_str!("legibility.js")), json!([]), "{width} pixels, {scheme}");
        }
    }

    fn photograph(&mut self, file: &Path, width: u32) {
        let height = self.evaluate("document.documentElement.scrollHeight");
        let clip = json!({ "x": 0, "y": 0, "width": width, "height": height, "scale": 1 });
        let picture = self.call("Page.captureScreenshot", json!({ "clip": clip, "captureBeyondViewport": true }));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.as_str().into();
        }
        self.line.get_mut().write_all(format!("{request}\0").as_bytes()).ok();
        loop {
            let mut bytes = Vec::new();
            self.line.read_until(0, &mut bytes).ok();
            assert_eq!(bytes.pop(), Some(0), "Chromium did not answer {method}:\n{}", self.process.log());
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    /// Closes Chromium cleanly. Otherwise its child processes live on, and keep writing to the profile.
    fn drop(&mut self) {
        self.line.get_ref().shutdown(std::net::Shutdown::Both).ok();
        if !std::thread::panicking() {
            wait_for("Chromium to exit", || self.process.has_exited().then_some(()));
        }
    }
}
