//! Recognises the names that rotation tools give to old logs. Only names are examined here, and never files.

use std::path::{Path, PathBuf};

use crate::connector::source::file::Compression;

const SEPARATORS: [char; 3] = ['.', '-', '_'];

/// The *originals* of a path: the logs that it could be a rotated form of. `a.log` is an original of `a.log.1`,
/// `a.log-20240101`, `a.2024-01-01.log`, `a.log.1.gz` and `a.log.gz`.
pub fn originals(path: &Path) -> Vec<PathBuf> {
    let plain = without_compression(path);
    let Some(name) = plain.file_name().and_then(|name| name.to_str()) else { return Vec::new() };
    let mut originals: Vec<String> = without_number(name).map(str::to_owned).collect();
    if let Some((stem, extension)) = name.rsplit_once('.') {
        originals.extend(without_number(stem).map(|stem| format!("{stem}.{extension}")));
    }
    originals.extend((plain != path).then(|| name.to_owned()));
    originals.into_iter().map(|original| path.with_file_name(original)).collect()
}

/// Whether the path could be a rotated form of `original`.
pub fn is_form_of(path: &Path, original: &Path) -> bool {
    originals(path).iter().any(|candidate| candidate == original)
}

/// Whether a rotated name could also be the name of another log, as `access_8080.log` could beside `access.log`.
pub fn could_be_sibling(path: &Path, original: &Path) -> bool {
    without_compression(path) != original && without_compression(path).extension() == original.extension()
}

/// Whether the file's name has enough digits to hold a date.
pub fn has_date(path: &Path) -> bool {
    path.file_name().unwrap_or_default().as_encoded_bytes().iter().filter(|byte| byte.is_ascii_digit()).count() >= 8
}

/// Whether the name ends in a compressor's extension.
pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|it| Compression::EXTENSIONS.iter().any(|known| it == *known))
}

pub fn without_compression(path: &Path) -> PathBuf {
    if is_archive(path) { path.with_extension("") } else { path.to_owned() }
}

/// Each way to take a separator and a number or date off the end, the longest remainder first.
fn without_number(name: &str) -> impl Iterator<Item = &str> {
    let is_numeric =
        |character: char| character.is_ascii_digit() || SEPARATORS.contains(&character) || "T:".contains(character);
    let start = name.trim_end_matches(is_numeric).len();
    let cuts = name[start..].rmatch_indices(SEPARATORS).map(move |(at, _)| start + at);
    cuts.filter(|&at| at > 0 && name[at + 1..].starts_with(|it: char| it.is_ascii_digit())).map(|at| &name[..at])
}

/// The path that has this file name in the folder above.
pub fn above(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.parent()?.join(path.file_name()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_dates_mark_a_rotated_log() {
        let is_rotated = |name: &str| is_form_of(&Path::new("/logs").join(name), Path::new("/logs/app-1.log"));
        for name in ["app-1.log.1", "app-1.log-20240101", "app-1.log.2024-01-01T10.3", "app-1.2024-01-01.0.log"] {
            assert!(is_rotated(name) && is_rotated(&format!("{name}.gz")), "{name}");
        }
        for name in ["app-1.log", "app-1.log.1.tmp", "app-1.log.bak", "app-12.log", "app-1.log1", ".1", "é.1"] {
            assert!(!is_rotated(name), "{name}");
        }
    }
}
