//! Chooses the module and the samples for a `weir guest` command. Inside a guest's project, neither needs to be named.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use weir_core::config::{Value, Zone};
use weir_wasm::sandbox::BuiltIn;

use crate::guest_project::{self, Project, Sample, Subject};

#[derive(clap::Args)]
pub struct Module {
    /// A .wasm file, a guest's folder or a built-in guest's name [default: the guest whose folder this is]
    #[arg(value_name = "MODULE")]
    module: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Conditions {
    /// A setting, over those in the sample's .properties file. It repeats
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// The agent's time zone
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = zone)]
    pub time_zone: Zone,
}

impl Module {
    pub fn subject(&self) -> Result<Subject> {
        match self.named() {
            Some(named) if !Project::is_at(named) => Subject::named(named),
            folder => Subject::named(&built_module(folder)?),
        }
    }

    /// Reads the named samples, or else the project's samples. Fails if there is none.
    pub fn samples(&self, named: &[PathBuf]) -> Result<Vec<Sample>> {
        let first = self.module.iter().filter(|_| self.named().is_none());
        let named: Vec<_> = first.chain(named).collect();
        if !named.is_empty() {
            let found = named.iter().map(|path| Sample::all_at(path)).collect::<Result<Vec<_>>>()?;
            return Ok(found.into_iter().flatten().collect());
        }
        let folder = match self.named() {
            Some(folder) if Project::is_at(folder) => Project::open(folder)?.samples(),
            None => project(None)?.samples(),
            Some(_) => Project::here()?.map_or("samples".into(), |project| project.samples()),
        };
        Sample::all_at(&folder)
    }

    /// The MODULE argument, unless it names samples. When MODULE is left out, clap puts the first sample in its place.
    fn named(&self) -> Option<&Path> {
        let is_built_in = |path: &Path| path.to_str().and_then(BuiltIn::named).is_some();
        let is_folder_of_samples = |path: &Path| path.is_dir() && !Project::is_at(path) && !is_built_in(path);
        self.module.as_deref().filter(|path| !Sample::has_name_of_one(path) && !is_folder_of_samples(path))
    }
}

pub fn project(folder: Option<&Path>) -> Result<Project> {
    let help = "go to one or name it, or make one with weir guest new NAME --lang LANG";
    match folder {
        Some(folder) => Project::open(folder),
        None => Project::here()?.with_context(|| format!("this is not a guest's folder\n  help: {help}")),
    }
}

/// The path of a project's module, which is built first if its source has changed.
pub fn built_module(folder: Option<&Path>) -> Result<PathBuf> {
    let project = project(folder)?;
    if project.is_stale() {
        tracing::info!("building {}", project.module().display());
        guest_project::build(&project)?;
    }
    Ok(project.module())
}

fn setting(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

fn zone(text: &str) -> Result<Zone> {
    Zone::parse(text).map_err(|what| anyhow!("{}", what.help))
}
