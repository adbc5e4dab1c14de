//! A test harness that runs one module in the sandbox, without an agent.

use std::borrow::Cow;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use weir_core::config::{Problems, Section, Severity, Zone};
use weir_wasm::chain::Keys;
use weir_wasm::sandbox::{AgentInfo, BuiltIn, Guest, Instance, Module, Sandbox, Setup, StartError};

use super::Sample;

/// The module under test.
pub struct Subject {
    pub name: String,
    pub bytes: Cow<'static, [u8]>,
    built_in: Option<&'static BuiltIn>,
}

pub struct Harness {
    pub subject: Subject,
    pub sandbox: Sandbox,
    pub module: Arc<Module>,
}

pub struct Started {
    pub guest: Arc<Guest>,
    /// The instance, or the guest's reasons for refusing its settings.
    pub instance: Result<Instance, Vec<String>>,
    /// The most output that the guest may produce from one batch.
    pub room: usize,
}

impl Subject {
    /// Loads the built-in guest with this name, or else the file at this path.
    pub fn named(path: &Path) -> Result<Self> {
        if let Some(guest) = path.to_str().and_then(BuiltIn::named) {
            return Ok(Self { name: guest.name.to_owned(), bytes: guest.module.into(), built_in: Some(guest) });
        }
        let (name, help) = (path.display().to_string(), "name a .wasm file, or a guest that weir guest list shows");
        ensure!(path.is_file(), "there is no file {name}\n  help: {help}");
        let bytes = fs::read(path).map_err(|error| anyhow!("cannot read {name}: {error}\n  help: {help}"))?;
        Ok(Self { name, bytes: bytes.into(), built_in: None })
    }
}

impl Harness {
    pub fn new(subject: Subject, zone: Zone) -> Result<Self> {
        let sandbox = Sandbox::new(AgentInfo { agent: "a1".to_owned(), zone }, compiled_folder())?;
        let module = sandbox.load(&subject.bytes).map_err(|what| anyhow!("{}: {what}", subject.name))?;
        Ok(Self { subject, sandbox, module })
    }

    /// Starts a fresh instance with the sample's settings, to which `overrides` are applied.
    pub fn start(&self, sample: &Sample, overrides: &[(String, String)]) -> Result<Started> {
        let Keys { mut settings, data, limits, policy, .. } = self.keys(sample, overrides)?;
        if let Some(guest) = self.subject.built_in {
            guest.select(&mut settings);
        }
        let setup = Setup { name: sample.path.display().to_string(), settings, data, limits };
        let guest = Guest::new(&self.sandbox, self.module.clone(), setup, Default::default());
        let instance = match Instance::start(&guest) {
            Ok(instance) => Ok(instance),
            Err(StartError::Refused(lines)) => Err(lines),
            Err(StartError::Failed(failure)) => {
                bail!("{}: while starting, {}", guest.setup.name, failure.with_backtrace())
            }
            Err(error) => bail!("{}: {error}\n  help: rebuild it for wit/interceptor.wit", self.subject.name),
        };
        Ok(Started { guest, instance, room: policy.max_output })
    }

    /// Reads the keys as the agent reads an interceptor's keys, so the keys under `wasm.` apply too.
    fn keys(&self, sample: &Sample, overrides: &[(String, String)]) -> Result<Keys> {
        let overrides = [overrides, &[("type".to_owned(), "guest".to_owned())]].concat();
        let mut problems = Problems::default();
        let mut section =
            Section::of_file(&sample.settings(), &overrides, self.sandbox.agent_info().zone, &mut problems);
        let keys = Keys::read(&mut section);
        problems.append(section.finish());
        problems.with(Severity::Warning).for_each(|problem| tracing::warn!("{problem}"));
        let errors = Vec::from_iter(problems.with(Severity::Error).map(ToString::to_string));
        ensure!(errors.is_empty(), "{}", errors.join("\n  "));
        Ok(keys)
    }
}

/// The cache of compiled modules. The cache is never inside the project, because compiled code runs unchecked and a
/// project may come from a stranger.
fn compiled_folder() -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual = || Some(folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("weir"));
    Some(folder("WEIR_CACHE").or_else(usual)?.join("compiled"))
}
