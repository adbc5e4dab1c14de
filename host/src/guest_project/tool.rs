//! Runs a language's tools in a project. No shell is involved.

use std::env;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{Access, access};

use super::Project;

/// Where pip and npm install a project's own tools.
const OWN_FOLDERS: [&str; 2] = [".venv/bin", "node_modules/.bin"];

pub struct Tool {
    pub name: &'static str,
    pub command: Command,
}

impl Tool {
    /// Finds the first of `names` that is installed in the project or on `PATH`.
    pub fn find(project: &Project, names: &[&'static str]) -> Result<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let own = OWN_FOLDERS.iter().map(|folder| project.folder().join(folder));
        let folders: Vec<_> = own.chain(env::split_paths(&path)).collect();
        let is_program = |file: &PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
        let locate = |&name| Some((name, folders.iter().map(|folder| folder.join(name)).find(is_program)?));
        let found = names.iter().find_map(locate);
        let (name, program) = found.ok_or_else(|| missing(project, &format!("cannot find {}", names.join(" or "))))?;
        let mut command = Command::new(std::path::absolute(program)?);
        // The tool's output goes to standard error, because standard output is for Weir's own results.
        command.current_dir(project.folder()).stdin(Stdio::null()).stdout(io::stderr());
        Ok(Self { name, command })
    }

    pub fn run(&mut self) -> Result<()> {
        self.finish().map(drop)
    }

    /// Runs the tool, and returns its standard output.
    pub fn read(&mut self) -> Result<String> {
        self.command.stdout(Stdio::piped());
        self.finish()
    }

    fn finish(&mut self) -> Result<String> {
        let name = self.name;
        let output = self.command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {name}"))?;
        ensure!(output.status.success(), "{name} failed ({})\n  help: its messages are above", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

pub fn missing(project: &Project, what: &str) -> anyhow::Error {
    let guide = project.language.guide();
    anyhow!("{what}\n  help: a guest in {} needs {}", guide.title, guide.needs)
}
