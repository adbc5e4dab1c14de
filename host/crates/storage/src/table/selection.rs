//! The partitions that a command is limited to.

use anyhow::{Result, bail};

use super::layout::unescape;
use crate::store::Location;

/// The default selection includes every partition.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Each pattern has an element for each folder level, and selects everything below the folders that it matches.
    patterns: Vec<Vec<String>>,
}

impl Selection {
    /// Each word is a folder's path, with or without the root. `*` stands for any part of a name. An empty list selects
    /// every partition.
    pub fn new(root: &Location, words: &[String]) -> Self {
        let roots = [format!("{root}/"), format!("{}/", root.path())];
        let names = |word: &String| {
            let word = format!("{}/", word.trim_end_matches(['\r', '\n']));
            let below = roots.iter().find_map(|root| word.strip_prefix(root)).unwrap_or(&word);
            below.split('/').filter(|name| !["", "."].contains(name)).map(str::to_owned).collect()
        };
        Self { patterns: words.iter().map(names).collect() }
    }

    fn is_everything(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn includes(&self, partition: &str) -> bool {
        let depth = names(partition).count();
        self.is_everything() || self.patterns.iter().any(|it| it.len() <= depth && agrees(it, partition))
    }

    /// Whether the selection may include this folder, or something below it.
    pub(super) fn reaches(&self, folder: &str) -> bool {
        self.is_everything() || self.patterns.iter().any(|pattern| agrees(pattern, folder))
    }

    /// Fails if a word selects none of these partitions, which usually means that the word is mistyped.
    pub fn check<'a>(&self, partitions: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let Some(word) = self.first_unused(partitions) else { return Ok(()) };
        bail!("the table has no partition {word:?}\n  help: `weir partitions` lists them")
    }

    /// The first word that selects none of these partitions.
    fn first_unused<'a>(&self, partitions: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
        let is_unused = |pattern: &&Vec<String>| {
            let alone = Self { patterns: vec![(*pattern).clone()] };
            !partitions.clone().any(|partition| alone.includes(partition))
        };
        self.patterns.iter().find(is_unused).map(|pattern| pattern.join("/"))
    }
}

fn names(folder: &str) -> impl Iterator<Item = &str> {
    folder.split('/').filter(|name| !name.is_empty())
}

/// A name may be typed with or without Hive's escapes.
fn agrees(pattern: &[String], folder: &str) -> bool {
    pattern.iter().zip(names(folder)).all(|(pattern, name)| fits(pattern, name) || fits(pattern, &unescape(name)))
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    rest.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_selects_a_folder_and_all_below_it() {
        let root = Location::new("hdfs://nn", "/t");
        let select = |word: &str| Selection::new(&root, &[word.to_owned()]);
        for word in
            ["dt=1:2", "dt=1%3A2/", "/t/dt=1:2", "hdfs://nn/t/dt=1:2/h=3", "dt=*", "*=*:*/h*3", "./dt=1:2", "/t"]
        {
            assert!(select(word).includes("dt=1%3A2/h=3") && select(word).reaches("dt=1%3A2"), "{word}");
        }
        for word in ["dt=1", "h=3", "dt=1:2/h=3/x", "dt=1*1:2", "*x*"] {
            assert!(!select(word).includes("dt=1%3A2/h=3"), "{word}");
            assert_eq!(select(word).first_unused(["dt=1%3A2/h=3"].into_iter()).unwrap(), word);
        }
    }
}
