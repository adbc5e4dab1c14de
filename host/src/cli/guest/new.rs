//! `weir guest new`, which creates a project from a template.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::guest_project::{self, Language};

#[derive(clap::Args)]
pub struct Arguments {
    /// The guest's name, which is also its new folder. It may be a path
    name: PathBuf,
    /// The language to write it in
    #[arg(long = "lang", value_name = "LANG", default_value = "rust", ignore_case = true)]
    language: Language,
    /// Print the folder and the file to edit as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let project = guest_project::create(&arguments.name, arguments.language)?;
    let (guide, mut out) = (project.language.guide(), io::stdout().lock());
    let (name, folder, source) = (&project.name, project.folder().display(), project.folder().join(guide.source));
    if arguments.json {
        let (folder, source) = (folder.to_string(), source.display().to_string());
        let made = json!({ "name": name, "language": project.language, "folder": folder, "source": source });
        return Ok(writeln!(out, "{made}")?);
    }
    writeln!(out, "Made {name}, a guest in {}. Its code is in {}.", guide.title, source.display())?;
    Ok(writeln!(out, "It needs {}.\n\n  cd {folder}\n  weir guest test", guide.needs)?)
}
