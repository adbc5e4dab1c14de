//! `weir demo --watch`, which runs an ordinary agent on a log that keeps growing.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use wasm_encoder::{ComponentSection, CustomSection};
use weir_core::text::escape::quoted;
use weir_wasm::sandbox::{BuiltIn, EVENT_TIME};

use super::stream;
use crate::cli::run;

const OVERRIDES: (&str, &str) = (
    "watch.conf",
    "# On top of agent.conf, and written anew at each start. Small files keep the folder small.\n\
     a1.sinks.k1.hdfs.rollSize = 4194304\n",
);
const SECOND_MODULE: &str = "event-time-2.wasm";

pub fn run(folder: &Path) -> Result<()> {
    let written = fs::write(folder.join(OVERRIDES.0), OVERRIDES.1);
    written
        .and(fs::write(folder.join(SECOND_MODULE), second_module()))
        .with_context(|| format!("cannot set up the demo in {}", folder.display()))?;
    let path = |name| folder.join(name).display().to_string();
    let (file, overrides, state) = (path("agent.conf"), path(OVERRIDES.0), path("state"));
    let words = ["run", "-f", &file, "-f", &overrides, "--state-dir", &state, "--http", "127.0.0.1:0"];
    let matches = run::Arguments::augment_args(clap::Command::new("run")).try_get_matches_from(words)?;
    let (arguments, has_ended) = (run::Arguments::from_arg_matches(&matches)?, AtomicBool::new(false));
    thread::scope(|scope| {
        let outcome = run::run_and_tell(&arguments, &|address| {
            scope.spawn(|| stream::run(folder, &has_ended));
            invite(folder, address, &mut io::stdout().lock()).ok();
        });
        has_ended.store(true, Ordering::Relaxed);
        outcome
    })
}

/// Makes a second module to swap in, without a compiler: the built-in guest with an extra section, which changes its
/// digest.
fn second_module() -> Vec<u8> {
    let mut module = BuiltIn::named(EVENT_TIME).expect("it is built in").module.to_vec();
    CustomSection { name: "demo".into(), data: b"2".into() }.append_to_component(&mut module);
    module
}

fn invite(folder: &Path, address: SocketAddr, out: &mut dyn Write) -> io::Result<()> {
    // The commands use the full path if needed: under `cargo run` the program is not on `PATH`, and the next terminal
    // may be in another folder.
    let program = env::args_os().next().filter(|name| name == "weir").map_or_else(env::current_exe, |it| Ok(it.into()));
    let weir = quoted(&program?.to_string_lossy());
    let path = |name| quoted(&folder.join(name).to_string_lossy());
    let (module, overrides) = (path(SECOND_MODULE), path(OVERRIDES.0));
    // Each command names the state folder, so that it cannot reach any agent but the demo's.
    let agent = format!("--state-dir {}", path("state"));
    let folder = folder.display();
    writeln!(
        out,
        "Devices are uploading their logs, and Weir files each line under the day on which it happened.

The status page: http://{address}/

In another terminal, see the same:
  {weir} top {agent}
Compare a second build of the guest with the live one, swap it in, and go back:
  {weir} shadow i1 {module} --for 3s {agent}
  {weir} swap i1 {module} {agent}
  {weir} rollback i1 {agent}
Offer a guest that does not fit, and see it refused:
  {weir} swap i1 mask {agent}
Change a key, and see lines with bad times dropped:
  echo 'a1.sources.r1.interceptors.i1.onError = drop' >> {overrides}

Ctrl-C ends the demo. Its files stay in {folder}, where the oldest are deleted as it runs.
"
    )
}
