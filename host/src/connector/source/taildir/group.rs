//! A file group: a pattern of folders, which may have wildcards, and a regular expression for the names in them.
//!
//! No wildcard leads into a hidden folder or into Weir's own state, and `**` cannot loop through links.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use weir_core::config::{Invalid, Value};

use crate::connector::java_regex::JavaRegex;

#[derive(Clone)]
pub struct FileGroup {
    /// The part of the folder's path before its first wildcard.
    pub base: PathBuf,
    /// The remaining components of the folder's path.
    below: Vec<Part>,
    names: JavaRegex,
    /// The whole pattern, as messages show it.
    pub text: String,
    pub headers: Vec<(String, String)>,
}

/// One component of a folder's path.
#[derive(Clone)]
enum Part {
    Literal(String),
    Wildcard(glob::Pattern),
    /// `**`
    AnyDepth,
}

impl FileGroup {
    pub fn parse(text: &str, headers: Vec<(String, String)>) -> Result<Self, Invalid> {
        const HELP: &str = "after the last / comes a regular expression, not a glob: write .*log for *.log";
        let (folder, pattern) = text.rsplit_once('/').unwrap_or((".", text));
        if pattern.is_empty() {
            return Err(Invalid::new("it names a folder, and no files in it", HELP));
        }
        let names = JavaRegex::whole(pattern)?;
        let first_wildcard = folder.find('*').map(|star| folder[..star].rfind('/').map_or(0, |slash| slash + 1));
        let (base, below) = folder.split_at(first_wildcard.unwrap_or(folder.len()));
        let base = match base {
            "" if below.is_empty() => "/",
            "" => ".",
            base => base,
        };
        let base: PathBuf = <PathBuf as Value>::parse(base)?.components().collect();
        let text = base.components().chain(Path::new(below).components()).collect::<PathBuf>();
        let below =
            below.split('/').filter(|part| !["", "."].contains(part)).map(Part::parse).collect::<Result<_, _>>()?;
        Ok(Self { text: format!("{}/{pattern}", text.display()), base, below, names, headers })
    }

    pub fn has_wildcards(&self) -> bool {
        !self.below.is_empty()
    }

    pub fn matches(&self, path: &Path) -> bool {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        folder.strip_prefix(&self.base).is_ok_and(|below| fits(&self.below, &Vec::from_iter(below)))
            && self.names.is_match(&*name.to_string_lossy()).unwrap_or(false)
    }

    /// The folders that match now. Calls `visit` with each folder on the way to them, just before listing that folder.
    pub fn folders(&self, mut visit: impl FnMut(&Path), failures: &mut Vec<(PathBuf, io::Error)>) -> Vec<PathBuf> {
        let (mut found, mut ways) = (Vec::new(), vec![(self.base.clone(), &self.below[..])]);
        while let Some((folder, parts)) = ways.pop() {
            let Some((part, rest)) = parts.split_first() else {
                found.push(folder);
                continue;
            };
            visit(&folder);
            if let Part::Literal(name) = part {
                ways.extend(Some((folder.join(name), rest)).filter(|(path, _)| path.is_dir()));
                continue;
            }
            let entries = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let entries = entries.map_err(|error| failures.push((folder.clone(), error))).unwrap_or_default();
            for entry in entries.iter().filter(|entry| part.fits(&entry.file_name())) {
                match (part, entry.file_type()) {
                    (Part::AnyDepth, Ok(kind)) if kind.is_dir() => ways.push((entry.path(), parts)),
                    // `**` follows no link, because links can form a cycle.
                    (Part::Wildcard(_), Ok(kind)) if !kind.is_file() && entry.path().is_dir() => {
                        ways.push((entry.path(), rest));
                    }
                    _ => {}
                }
            }
            ways.extend(matches!(part, Part::AnyDepth).then_some((folder, rest)));
        }
        found
    }
}

impl Part {
    fn parse(text: &str) -> Result<Self, Invalid> {
        const HELP: &str =
            "a folder takes wildcards, not a regular expression: write * for any name, or ** for any depth";
        match text {
            "**" => Ok(Self::AnyDepth),
            _ if !text.contains('*') => Ok(Self::Literal(text.to_owned())),
            _ if text.starts_with(".*") || text.contains('\\') => {
                Err(Invalid::new(format!("the folder {text:?} looks like a regular expression"), HELP))
            }
            _ => glob::Pattern::new(text)
                .map(Self::Wildcard)
                .map_err(|error| Invalid::new(format!("the folder {text:?} cannot be read: {}", error.msg), HELP)),
        }
    }

    fn fits(&self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        // Weir's own folders hold its state and unpublished files.
        let is_hidden = name.starts_with('.') || name.ends_with(".weir") || ["_weir", "lost+found"].contains(&&*name);
        match self {
            Self::Literal(literal) => *literal == name,
            Self::Wildcard(pattern) => !is_hidden && pattern.matches(&name),
            Self::AnyDepth => !is_hidden,
        }
    }
}

fn fits(parts: &[Part], names: &[&OsStr]) -> bool {
    match (parts, names) {
        ([Part::AnyDepth, rest @ ..], _) if fits(rest, names) => true,
        ([Part::AnyDepth, ..], [name, others @ ..]) => parts[0].fits(name) && fits(parts, others),
        ([part, rest @ ..], [name, others @ ..]) => part.fits(name) && fits(rest, others),
        _ => parts.is_empty() && names.is_empty(),
    }
}
