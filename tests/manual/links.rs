//! Every link in the manual leads to a file and a heading that exist, and the contents list every page.

use std::fs;
use std::path::Path;

use fancy_regex::Regex;

use super::{files, pages};
use crate::support::checkout;

/// Each link on a page to a file in the repository, as its path and its anchor, which may be empty.
fn links(page: &Path) -> Vec<(String, String)> {
    let (link, text) =
        (Regex::new(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)").unwrap(), fs::read_to_string(page).unwrap());
    link.captures_iter(text.as_str())
        .map(Result::unwrap)
        .map(|found| (found[1].to_owned(), found[2].to_owned()))
        .collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let as_anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|character: char| !character.is_alphanumeric() && !"-_".contains(character), "")
    };
    fs::read_to_string(page).unwrap().lines().any(|line| line.starts_with('#') && as_anchor(line) == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        for (path, anchor) in links(&page) {
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(&path) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, &anchor)) {
                broken.push(format!("{}: {path}#{anchor}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_contents_list_every_page() {
    let contents = checkout("docs/README.md");
    let listed: Vec<_> = links(&contents).into_iter().map(|(path, _)| contents.with_file_name(path)).collect();
    let unlisted: Vec<_> =
        files(&["docs"], "md").into_iter().filter(|it| *it != contents && !listed.contains(it)).collect();
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}
