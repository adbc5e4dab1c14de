//! Compiles a module within limits on time and memory.
//!
//! A small module can make the compiler work for hours or take every byte there is, and a compilation cannot be
//! interrupted. So it runs in a child process, which the kernel ends at either limit.

use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};
use weir_core::config::Invalid;
use weir_core::os::machine::cores;

use super::built_in::BuiltIn;
use super::component::{component, refusal};
use super::limits::STACK_BYTES;
use super::log::printable;

/// The first byte of the child's answer. Machine code follows `COMPILED`, and the error as JSON follows `REFUSED`.
const COMPILED: u8 = b'+';
const REFUSED: u8 = b'-';

/// Each thread takes memory, and a module must fit the same limit on every machine.
const MAX_THREADS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct CompileLimits {
    /// Processor time, summed over the threads. Wall time would make a busy machine refuse a good module.
    pub time: Duration,
    pub memory: u64,
}

impl Default for CompileLimits {
    fn default() -> Self {
        // The compiler of a debug build is several times slower.
        Self { time: Duration::from_secs(if cfg!(debug_assertions) { 240 } else { 60 }), memory: 1 << 30 }
    }
}

pub(super) fn compile(module: &[u8], engine: &Engine, limits: CompileLimits) -> Result<Component, Invalid> {
    // The built-in guests are known to compile quickly. The unit tests' binary has no command to run as a child.
    let is_trusted = cfg!(test) || BuiltIn::ALL.iter().any(|guest| guest.module == module);
    let code = if is_trusted { machine_code(module, engine) } else { compile_in_child(module, limits) }?;
    // SAFETY: this program has just made the code, either here or in a child that wrote it to a private pipe and exited
    // with success.
    unsafe { Component::deserialize(engine, code) }
        .map_err(|error| refusal("cannot be loaded", error, "check the agent's limits on memory"))
}

/// The child's side of a compilation: reads the module from standard input, and answers on standard output.
pub fn serve_compilation(limits: CompileLimits) -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    lower(Resource::Core, 0)?;
    lower(Resource::Cpu, limits.time.as_secs())?;
    lower(Resource::Data, limits.memory)?;
    let mut module = Vec::new();
    io::stdin().read_to_end(&mut module)?;
    let (kind, answer) = match machine_code(&module, &engine()?) {
        Ok(code) => (COMPILED, code),
        Err(what) if is_about_memory(&what.cause) => return Err(what.into()),
        Err(Invalid { cause, help }) => (REFUSED, serde_json::to_vec(&(cause, help))?),
    };
    let mut out = io::stdout().lock();
    Ok(out.write_all(&[kind]).and_then(|()| out.write_all(&answer)).and_then(|()| out.flush())?)
}

fn machine_code(module: &[u8], engine: &Engine) -> Result<Vec<u8>, Invalid> {
    engine
        .precompile_component(&component(module)?)
        .map_err(|error| refusal("is not valid", error, "if it was cut short, copy it again; otherwise rebuild it"))
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(resource);
    Ok(setrlimit(resource, Rlimit { current: Some(limit.min(current.unwrap_or(u64::MAX))), maximum })?)
}

fn compile_in_child(module: &[u8], limits: CompileLimits) -> Result<Vec<u8>, Invalid> {
    let Output { status, mut stdout, stderr } = run_child(module, limits).map_err(|error| {
        let help = "check the agent's limits on processes and open files";
        Invalid::new(format!("cannot start the process that compiles the module: {error}"), help)
    })?;
    if status.success() && stdout.first() == Some(&COMPILED) {
        stdout.remove(0);
        return Ok(stdout);
    }
    let refused =
        stdout.strip_prefix(&[REFUSED]).and_then(|json| serde_json::from_slice::<(String, String)>(json).ok());
    let last_error = String::from_utf8_lossy(&stderr);
    Err(match refused {
        Some((cause, help)) => Invalid::new(cause, help),
        None if status.signal() == Some(libc::SIGXCPU) => Invalid::new(
            format!("compiling the module takes over {} of processor time", humantime::format_duration(limits.time)),
            "split its largest functions, or raise the interceptor's wasm.compileTime",
        ),
        None if is_about_memory(&last_error) => Invalid::new(
            format!("compiling the module takes over {} of memory", ByteSize(limits.memory)),
            "split its largest functions, or raise the interceptor's wasm.compileMemory",
        ),
        None => Invalid::new(
            format!("the compiler ended with {status}: {}", printable(last_error.trim())),
            "rebuild the module, or raise the interceptor's wasm.compileMemory",
        ),
    })
}

fn run_child(module: &[u8], limits: CompileLimits) -> io::Result<Output> {
    let mut command = Command::new(own_program()?);
    command.arg0("weir").args(["guest", "compile"]);
    command.args([limits.time.as_secs().max(1), limits.memory].map(|number| number.to_string()));
    command.env_remove("RUST_BACKTRACE").env("RAYON_NUM_THREADS", cores().min(MAX_THREADS).to_string());
    // The child has its own process group, so that Ctrl-C does not make a good module look like a refused one.
    let mut child =
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // The child reads all its input before it writes. If the child ends early, its exit status says why.
        input.write_all(module).ok();
    }
    child.wait_with_output()
}

/// The path of this program. `/proc/self/exe` leads to this release even after an upgrade has replaced the file.
fn own_program() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.to_owned()) } else { std::env::current_exe() }
}

fn is_about_memory(message: &str) -> bool {
    ["memory allocation of", "out of memory"].iter().any(|words| message.contains(words))
}

pub(super) fn engine() -> anyhow::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(STACK_BYTES).concurrency_support(false);
    Engine::new(&config).map_err(|error| anyhow::anyhow!("cannot set up the sandbox: {error:#}"))
}
