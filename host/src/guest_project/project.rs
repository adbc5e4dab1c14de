//! A guest's project: the folder with its sources, samples and module.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Language;

pub(super) const MANIFEST: &str = "weir-guest.json";
const SAMPLES: &str = "samples";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: String,
    pub language: Language,
    /// The project's folder, relative to the working folder. Empty if the two are the same.
    #[serde(skip)]
    pub(super) root: PathBuf,
}

impl Project {
    pub(super) fn new(root: PathBuf, name: String, language: Language) -> Result<Self> {
        // The name is used as a file name, as a package name and in the agent's keys.
        let is_fit = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        ensure!(is_fit, "{name:?} cannot name a guest\n  help: start with a letter, then use letters, digits, - and _");
        Ok(Self { name, language, root })
    }

    /// Finds the project that contains the working folder.
    pub fn here() -> Result<Option<Self>> {
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let Some(depth) = here.ancestors().position(Self::is_at) else { return Ok(None) };
        Self::open(&std::iter::repeat_n("..", depth).collect::<PathBuf>()).map(Some)
    }

    pub fn is_at(folder: &Path) -> bool {
        folder.join(MANIFEST).is_file()
    }

    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join(MANIFEST);
        let read = || {
            let Self { name, language, .. } = serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(&path)?).0)?;
            Self::new(root.to_owned(), name, language)
        };
        read().map_err(|error| {
            let example = r#"{"name": "mask", "language": "rust"}"#;
            anyhow::anyhow!("{}: {error:#}\n  help: weir guest new writes this file, as {example}", path.display())
        })
    }

    pub fn folder(&self) -> &Path {
        if self.root.as_os_str().is_empty() { Path::new(".") } else { &self.root }
    }

    pub fn module(&self) -> PathBuf {
        self.root.join(format!("{}.wasm", self.name))
    }

    pub fn samples(&self) -> PathBuf {
        self.root.join(SAMPLES)
    }

    /// Whether the module is missing, or older than any file that it may be built from.
    pub fn is_stale(&self) -> bool {
        let built = fs::metadata(self.module()).and_then(|module| module.modified());
        built.and_then(|built| self.has_changed(self.folder(), built)).unwrap_or(true)
    }

    fn has_changed(&self, folder: &Path, since: SystemTime) -> io::Result<bool> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_generated = name.starts_with('.') || self.language.guide().generated.contains(&&*name);
            if is_generated || name == SAMPLES || name.ends_with(".wasm") {
                continue;
            }
            let has_changed = match entry.file_type()?.is_dir() {
                true => self.has_changed(&entry.path(), since)?,
                false => fs::metadata(entry.path())?.modified()? > since,
            };
            if has_changed {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
