//! Builds a project's module with its language's tools.
//!
//! The module is always a WebAssembly component. It replaces the old module atomically, since an agent may be watching
//! the file.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use wasmparser::{Parser, Payload};
use weir_wasm::sandbox;

use super::tool::{Tool, missing};
use super::{Language, Project};

const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// Builds the project, and returns the bytes that were written to [`Project::module`].
pub fn build(project: &Project) -> Result<Vec<u8>> {
    let started = SystemTime::now();
    let scratch = tempfile::Builder::new().prefix(".build-").tempdir_in(project.folder());
    let scratch = scratch.with_context(|| format!("cannot write in {}", project.folder().display()))?;
    let mut made = std::path::absolute(scratch.path().join("made.wasm"))?;
    match project.language {
        Language::Rust => made = rust(project)?,
        Language::Go => go(project, &made)?,
        Language::C => c(project, &made)?,
        Language::Python => python(project, &made)?,
        Language::Js => js(project, &made)?,
    }
    let bytes = fs::read(&made).with_context(|| format!("cannot read what the build made, {}", made.display()))?;
    let component = sandbox::component(&bytes)?;

    let (draft, module) = (scratch.path().join("component.wasm"), project.module());
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(&component)?;
        // The module gets the build's start time, so that a source file saved during the build counts as newer.
        file.set_modified(started)?;
        fs::rename(&draft, &module)
    };
    write().with_context(|| format!("cannot write {}", module.display()))?;
    Ok(component.into_owned())
}

fn rust(project: &Project) -> Result<PathBuf> {
    let (mut cargo, mut rustc) = (Tool::find(project, &["cargo"])?, Tool::find(project, &["rustc"])?);
    rustc.command.args(["--print", "target-libdir", "--target", RUST_TARGET]);
    if !Path::new(rustc.read()?.trim_end()).is_dir() {
        return Err(missing(project, &format!("this Rust lacks the target {RUST_TARGET}")));
    }
    cargo.command.args(["build", "--release", "--target", RUST_TARGET, "--message-format=json-render-diagnostics"]);
    // Only cargo knows where its target folder is, so the module's path is read from cargo's messages.
    let module_in = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(|file| file.as_str());
        files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    };
    let made = cargo.read()?.lines().rev().find_map(module_in);
    made.context("cargo made no module\n  help: Cargo.toml needs crate-type = [\"cdylib\"] under [lib]")
}

fn go(project: &Project, made: &Path) -> Result<()> {
    let mut go = Tool::find(project, &["go"])?;
    go.command.env("GOOS", "wasip1").env("GOARCH", "wasm");
    // weir.go takes memory from runtime.sbrk, which the linker hides by default.
    go.command.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-checklinkname=0 -s"]);
    go.command.arg("-o").arg(made);
    go.run()
}

fn c(project: &Project, made: &Path) -> Result<()> {
    // Zig comes first because it always has wasi-libc. pip installs Zig under the name python-zig.
    let mut compiler = Tool::find(project, &["zig", "python-zig", "clang"])?;
    let is_zig = compiler.name != "clang";
    // With the stack placed first, as Zig does by default, an overflow traps and overwrites nothing. Clang 14 supports
    // only the local-exec TLS model.
    compiler.command.args(if is_zig { &["cc"][..] } else { &["-Wl,--stack-first", "-ftls-model=local-exec"] });
    compiler.command.args(["--target=wasm32-wasi", "-mexec-model=reactor", "-mbulk-memory", "-O2", "-Wall"]);
    compiler.command.args(["-g", "-Wl,-z,stack-size=1048576", "-o"]).arg(made);
    let mut names: Vec<_> = fs::read_dir(project.folder())?.flatten().map(|entry| entry.file_name()).collect();
    names.retain(|name| name.as_encoded_bytes().ends_with(b".c") && !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    // With ./ in front, no file name is mistaken for an option.
    compiler.command.args(names.iter().map(|name| Path::new(".").join(name))).arg("weir/weir.c");
    // A clang without wasi-libc fails like any other compile error, so every failure of clang gets the hint.
    let needs = Language::C.guide().needs;
    compiler.run().map_err(|error| {
        if is_zig { error } else { anyhow!("{error:#}. If it lacks headers or libraries, a guest needs {needs}") }
    })?;
    Ok(fs::write(made, without_dwarf(&fs::read(made)?)?)?)
}

/// Strips DWARF, which is most of a C module. Zig's own stripping would also remove the function names, which a
/// backtrace needs.
fn without_dwarf(core: &[u8]) -> Result<Vec<u8>> {
    let mut module = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(core) {
        let payload = payload?;
        let is_dwarf = matches!(&payload, Payload::CustomSection(section) if section.name().starts_with(".debug_"));
        if let Some((id, range)) = payload.as_section().filter(|_| !is_dwarf) {
            module.section(&wasm_encoder::RawSection { id, data: &core[range] });
        }
    }
    Ok(module.finish())
}

fn python(project: &Project, made: &Path) -> Result<()> {
    let mut tool = Tool::find(project, &["componentize-py"])?;
    let own_packages = project.folder().join(".venv");
    if own_packages.is_dir() {
        tool.command.env("VIRTUAL_ENV", std::path::absolute(own_packages)?);
    }
    tool.command.args(["--quiet", "-d", "wit", "-w", "interceptor", "componentize", "weir.exports", "-o"]).arg(made);
    tool.run()
}

fn js(project: &Project, made: &Path) -> Result<()> {
    let mut tool = Tool::find(project, &["componentize-qjs"])?;
    tool.command.args(["--wit", "wit", "--world", "interceptor", "--js", "weir/exports.js", "--module-root", "."]);
    tool.command.args(["--sync", "--output"]).arg(made);
    // The output is discarded, since the tool prints only the name of the temporary file.
    tool.read().map(drop)
}
