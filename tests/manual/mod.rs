//! Checks the README, `docs/` and `examples/` against the program: commands, configurations, links and layers.

mod configurations;
pub mod generated;
mod guides;
mod layers;
mod links;

use std::fs;
use std::path::PathBuf;

use crate::support::checkout;

/// Every file with this extension under these paths of the repository.
fn files(paths: &[&str], extension: &str) -> Vec<PathBuf> {
    let (mut waiting, mut found): (Vec<_>, _) = (paths.iter().map(|path| checkout(path)).collect(), Vec::new());
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

fn pages() -> Vec<PathBuf> {
    files(&["README.md", "docs", "examples"], "md")
}
