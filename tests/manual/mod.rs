//! The README, `docs/` and `examples/` say what is so.

mod configurations;
pub mod generated;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{checkout, walkthrough};

/// Every file under these paths of the checkout that has the extension.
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

#[test]
fn the_quick_start_prints_what_it_says() {
    let own = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap();
    let path = format!("{}:{}", own.display(), std::env::var("PATH").unwrap());
    walkthrough::follow(include_str!("../../README.md"), |shell| _ = shell.env("PATH", &path).env("TZ", "UTC"));
}
