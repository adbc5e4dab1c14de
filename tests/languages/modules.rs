//! Builds each language's modules once for all tests, because a build costs far more than any test.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

use crate::support::checkout;
use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Go,
    C,
    Python,
    Js,
}

struct Modules {
    template: PathBuf,
    probe: PathBuf,
}

impl Language {
    pub const ALL: [Self; 5] = [Self::Rust, Self::Go, Self::C, Self::Python, Self::Js];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The guest that `weir guest new` writes.
    pub fn template(self) -> &'static Path {
        &self.modules().template
    }

    /// The guest in `probes/`, built on the same template. The guest must be granted a file named `table`.
    pub fn probe(self) -> &'static Path {
        &self.modules().probe
    }

    fn modules(self) -> &'static Modules {
        static BUILT: [OnceLock<Result<Modules, String>>; 5] = [const { OnceLock::new() }; 5];
        BUILT[self as usize].get_or_init(|| self.build()).as_ref().unwrap_or_else(|output| panic!("{output}"))
    }

    fn build(self) -> Result<Modules, String> {
        // Put a space in the path, as many users' folders have.
        let (empty, name) = (tempfile::Builder::new().prefix("weir test ").tempdir().unwrap(), self.name());
        let made = weir(empty.path(), &["guest", "new", "tidy", "--lang", &name, "--json"])?;
        let source =
            empty.path().join(serde_json::from_str::<serde_json::Value>(&made).unwrap()["source"].as_str().unwrap());
        let probe = checkout("tests/languages/probes/probe").with_extension(source.extension().unwrap());
        let (probe, project) = (fs::read_to_string(probe).unwrap(), empty.path().join("tidy"));
        let keep = |command: &str, role: &str| {
            weir(&project, &["guest", command])?;
            let kept = cache().join(format!("{name}-{role}.wasm"));
            fs::copy(project.join("tidy.wasm"), &kept).unwrap();
            Ok::<_, String>(kept)
        };
        if self == Self::Python {
            // Python's interpreter takes a minute to compile in a debug build, so one module holds both guests.
            fs::write(&source, fs::read_to_string(&source).unwrap() + &probe).unwrap();
            let both = keep("test", "both")?;
            return Ok(Modules { template: both.clone(), probe: both });
        }
        let template = keep("test", "template")?;
        // `inspect` has to notice the change, and build again.
        fs::write(&source, probe).unwrap();
        Ok(Modules { template, probe: keep("inspect", "probe")? })
    }
}

/// Sets a command's environment so that it finds the toolchains, `weir`, and the caches that these tests share.
pub fn equip(command: &mut Command) -> &mut Command {
    static PATH: LazyLock<OsString> = LazyLock::new(|| {
        let tools = Process::spawn(Command::new(checkout("scripts/toolchains")).arg("path")).wait().expect_code(0);
        let own = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap();
        format!("{}:{}:{}", own.display(), tools.stdout.trim_end(), std::env::var("PATH").unwrap()).into()
    });
    command.env("PATH", &*PATH).env("WEIR_CACHE", cache()).env("CARGO_TARGET_DIR", cache().join("target"))
}

/// Runs `weir` with no deadline, because a build shares the machine with all the other tests.
fn weir(folder: &Path, args: &[&str]) -> Result<String, String> {
    let output = equip(&mut Command::new(env!("CARGO_BIN_EXE_weir"))).current_dir(folder).args(args).output().unwrap();
    let [stdout, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(format!("weir {args:?} failed:\n{stdout}{log}")) }
}

fn cache() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("languages");
    DirBuilder::new().recursive(true).mode(0o700).create(folder.join("compiled")).unwrap();
    folder
}

/// A job that copies lines into text files, and uses the cache in which these modules are already compiled.
pub fn job() -> Job {
    let job = Job::plain(Store::Local);
    fs::remove_file(job.path("state/compiled")).unwrap();
    symlink(cache().join("compiled"), job.path("state/compiled")).unwrap();
    job
}

/// Runs `weir guest test --accept` on a sample in the job's folder. Returns the exit, and the accepted output.
pub fn transcribe(job: &Job, module: &Path, sample: &str, flags: &[&str]) -> (Exit, String) {
    let mut command = job.weir();
    command.env("WEIR_CACHE", cache()).args(["guest", "test", "--accept"]).arg(module).arg(sample).args(flags);
    let exit = Process::spawn(&mut command).wait();
    (exit, fs::read_to_string(job.path(sample).with_extension("expected")).unwrap_or_default())
}
