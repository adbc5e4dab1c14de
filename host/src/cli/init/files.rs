//! Makes TAILDIR's file groups of the paths, folders and globs of `--path`, and samples the files that they match.
//!
//! Files are listed by the source's own `FileGroup`, so the sample comes from the files that the agent will read.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use weir_core::text::escape::{plain, quoted};

use super::draft::{Line, Reader, SAMPLE_LINES};
use super::format::Format;
use super::request::{Request, absolute};
use crate::cli::count;
use crate::connector::source::FileGroup;

/// How many files are sampled, beginning with the newest.
const MOST_FILES: usize = 20;
const ARCHIVES: [&str; 4] = [".gz", ".zst", ".bz2", ".xz"];
/// What rotation adds to a name, as in `.1`, `-20240101` and `.2.gz`.
const ROTATION: &str = "[0-9._-]*([.](gz|zst|bz2|xz))?";
const VISIBLE: &str = "[^.].*";

pub struct Pattern {
    folder: String,
    names: Names,
    /// A word for what the files are, such as `access` for `/var/log/nginx/access.log`.
    pub subject: String,
}

enum Names {
    One(String),
    /// Holds a regular expression.
    Matching(String),
    /// The path names a folder, whose logs are found by looking at its files.
    Unknown,
}

#[derive(Default)]
pub struct Survey {
    pub groups: Vec<String>,
    pub lines: Vec<Line>,
}

/// The first lines of a file.
struct Head {
    file: PathBuf,
    lines: Vec<Line>,
    format: Option<Format>,
}

impl Pattern {
    pub fn new(given: &str) -> Result<Self> {
        let path = absolute(given)?;
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let (folder, names) = match name {
            _ if name.is_empty() || Path::new(&path).is_dir() => (path.trim_end_matches('/'), Names::Unknown),
            _ if Path::new(&path).exists() || !name.contains(['*', '?', '[', '{']) => (folder, Names::One(name.into())),
            "**" => (&*path, Names::Unknown),
            // This is how Flume's users write a pattern. As a glob it would match only hidden files.
            _ if name.starts_with(".*") => (folder, Names::Matching(name.to_owned())),
            _ => (folder, Names::Matching(regex_of_glob(name))),
        };
        let last_folder = folder.rsplit('/').find(|part| !part.contains('*')).unwrap_or_default();
        let stem = name.split(['.', '*', '?', '[', '{']).next().filter(|stem| !stem.is_empty());
        Ok(Self { folder: folder.to_owned(), names, subject: stem.unwrap_or(last_folder).to_owned() })
    }

    /// The file group, as far as it is known before any file is read.
    pub fn group(&self) -> String {
        match &self.names {
            Names::One(name) => format!("{}/{}", self.folder, literal(name)),
            Names::Matching(regex) => format!("{}/{regex}", self.folder),
            Names::Unknown => format!("{}/{VISIBLE}", self.folder),
        }
    }
}

pub fn survey(request: &Request, patterns: &[Pattern], reader: &Reader, notes: &mut Vec<String>) -> Result<Survey> {
    let (mut survey, has_sample) = (Survey::default(), request.flags.sample.is_some());
    let own_files = [request.configuration_file(), request.schema_file(), request.position_file()];
    for pattern in patterns {
        let (mut group, mut folder) = (pattern.group(), pattern.folder.clone());
        let mut files = list(&group)?;
        if files.is_empty() && matches!(pattern.names, Names::Unknown) {
            let below = format!("{folder}/**");
            files = list(&format!("{below}/{VISIBLE}"))?;
            folder = if files.is_empty() { folder } else { below };
        }
        if let Names::One(name) = &pattern.names {
            let rotated = list(&format!("{folder}/{}[._-]{ROTATION}", literal(name)))?;
            notes.extend((!rotated.is_empty()).then(|| {
                let (copies, glob) =
                    (count(rotated.len() as u64, "rotated file"), quoted(&format!("{folder}/{name}*")));
                format!(
                    "The agent will not read the {copies} that the log has now. To include them, pass --path {glob}."
                )
            }));
            // A log that has just been rotated is empty.
            files.extend(rotated);
        }
        if files.is_empty() && !has_sample && request.flags.format.is_none() {
            bail!(
                "no file matches {}\n  help: check --path, or pass --sample FILE if no log exists yet",
                plain(&group)
            );
        }
        files.retain(|file| !own_files.contains(file));
        let is_folder = matches!(pattern.names, Names::Unknown);
        let backups = files.iter().filter(|file| matches!(pattern.names, Names::Matching(_)) && is_backup(file));
        if let Some(names) = listed(backups).filter(|_| !files.iter().all(|file| is_backup(file))) {
            bail!(
                "--path also matches backups, whose lines would be delivered twice: {}\n  \
                 help: move them away, or pass the folder, whose backups are left out",
                plain(&names)
            );
        }
        let logs = Vec::from_iter(files.iter().filter(|file| !is_folder || !is_backup(file)).cloned());
        let (fitting, others) = sort_out(read_heads(&logs, reader, patterns.len(), has_sample)?);
        if is_folder && !fitting.is_empty() {
            group = group_like(&folder, &fitting, &others)?;
        }
        let parsed = parse(&group)?;
        if let Some(own) = own_files.iter().find(|file| parsed.matches(file)) {
            bail!("the agent would read its own file {own:?} as a log\n  help: name a DIR outside the logs' folder");
        }
        let left_out = listed(files.iter().filter(|file| is_folder && !parsed.matches(file)));
        notes.extend(left_out.map(|names| format!("These files of {} are left out: {names}.", pattern.folder)));
        let misfits = listed(others.iter().map(|head| &head.file).filter(|file| parsed.matches(file)));
        notes.extend(misfits.map(|names| format!("--path also matches files that are unlike the others: {names}.")));
        survey.lines.extend(fitting.into_iter().flat_map(|head| head.lines));
        survey.groups.push(group);
    }
    Ok(survey)
}

fn parse(group: &str) -> Result<FileGroup> {
    FileGroup::parse(group, Vec::new()).map_err(|what| anyhow!("--path gives the pattern {}: {what}", plain(group)))
}

/// The files that the group matches, the newest first.
fn list(group: &str) -> Result<Vec<PathBuf>> {
    let (group, mut files) = (parse(group)?, Vec::new());
    for folder in group.folders(|_| {}, &mut Vec::new()) {
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            entries => entries.map_err(|error| anyhow!("cannot list {folder:?}: {error}"))?,
        };
        files.extend(entries.flatten().map(|entry| entry.path()).filter(|path| group.matches(path) && path.is_file()));
    }
    files.sort_by_cached_key(|file| {
        (std::cmp::Reverse(file.metadata().and_then(|it| it.modified()).ok()), file.clone())
    });
    Ok(files)
}

/// A file that cannot be read counts as empty, unless the sample depends on it.
fn read_heads(files: &[PathBuf], reader: &Reader, patterns: usize, has_sample: bool) -> Result<Vec<Head>> {
    let files = &files[..files.len().min(MOST_FILES)];
    let (mut heads, mut failure) = (Vec::new(), None);
    for file in files {
        let lines = reader.read_file(file, SAMPLE_LINES.div_ceil(files.len() * patterns).max(100));
        let lines = lines.map_err(|error| failure = Some(error)).unwrap_or_default();
        heads.push(Head { file: file.clone(), format: Format::recognise(&lines), lines });
    }
    failure.filter(|_| !has_sample && heads.iter().all(|head| head.lines.is_empty())).map_or(Ok(heads), Err)
}

/// Parts the files that have the commonest format from the others. A server's error log is often empty, and must not
/// be taken for an access log that has no lines yet.
fn sort_out(heads: Vec<Head>) -> (Vec<Head>, Vec<Head>) {
    let lines_in = |format: &Format| -> usize {
        heads
            .iter()
            .filter(|head| head.format.as_ref().is_some_and(|it| it.is_like(format)))
            .map(|it| it.lines.len())
            .sum()
    };
    let Some(usual) = heads.iter().filter_map(|head| head.format.clone()).max_by_key(lines_in) else {
        return (heads, Vec::new());
    };
    heads.into_iter().partition(|head| match &head.format {
        None if head.lines.is_empty() => usual != Format::AccessLog || !name_of(&head.file).contains("error"),
        format => format.as_ref().is_some_and(|it| it.is_like(&usual)),
    })
}

/// The group for the logs of a folder: the files with the extensions of those that fit, and their rotated copies,
/// without the logs of another format. The source knows a log by its text, so it reads no rotated copy twice.
fn group_like(folder: &str, fitting: &[Head], others: &[Head]) -> Result<String> {
    let wanted = BTreeSet::from_iter(fitting.iter().map(|head| log_of(&head.file)));
    // Many names with no extension are likely to be made up anew for each file.
    let has_many_bare_names = wanted.iter().filter(|log| !log.contains('.')).count() > 2;
    let kind = |log: &String| match log.rsplit_once('.') {
        Some((_, extension)) => format!("{VISIBLE}[.]{}", literal(extension)),
        None if has_many_bare_names => "[^.]+".to_owned(),
        None => literal(log),
    };
    let names = match &Vec::from_iter(BTreeSet::from_iter(wanted.iter().map(kind)))[..] {
        [only] => format!("{only}{ROTATION}"),
        several => format!("({}){ROTATION}", several.join("|")),
    };
    let broad = parse(&format!("{folder}/{names}"))?;
    let unwanted = others.iter().filter(|head| broad.matches(&head.file)).map(|head| log_of(&head.file));
    let unwanted = BTreeSet::from_iter(unwanted);
    let excluded = unwanted.difference(&wanted).map(|log| format!("(?!{}[0-9._-]*($|[.]))", literal(log)));
    Ok(format!("{folder}/{}{names}", String::from_iter(excluded)))
}

/// The source would read such a copy in full, beside its original.
fn is_backup(file: &Path) -> bool {
    let log = log_of(file);
    [".bak", ".backup", ".copy", ".orig", ".save", ".tmp", "~"].iter().any(|end| log.ends_with(end))
}

/// Names the first few files.
fn listed<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Option<String> {
    let names = Vec::from_iter(files.map(|file| name_of(file)));
    let more = if names.len() > 5 { format!(" and {} more", names.len() - 5) } else { String::new() };
    (!names.is_empty()).then(|| names[..names.len().min(5)].join(", ") + &more)
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The file's name without what rotation has added.
fn log_of(file: &Path) -> String {
    let name = name_of(file);
    let unpacked = ARCHIVES.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    unpacked.trim_end_matches(|it: char| it.is_ascii_digit() || "._-".contains(it)).to_owned()
}

/// Brackets spare the reader the doubled backslashes of a properties file.
fn literal(text: &str) -> String {
    let escape = |character| match character {
        '.' | '*' | '+' | '?' | '(' | ')' | '{' | '}' | '|' | '$' | ' ' => format!("[{character}]"),
        '[' | ']' | '\\' | '^' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

fn regex_of_glob(mut glob: &str) -> String {
    // As in a shell, a leading star matches no hidden file.
    let mut regex = String::from(if glob.starts_with('*') { "(?![.])" } else { "" });
    while let Some(first) = glob.chars().next() {
        let (piece, rest) = match (first, &glob[first.len_utf8()..]) {
            ('*', rest) => (".*".to_owned(), rest),
            ('?', rest) => (".".to_owned(), rest),
            ('[', rest) if let Some((class, rest)) = rest.split_once(']') => {
                let (negation, class) = class.strip_prefix(['!', '^']).map_or(("", class), |class| ("^", class));
                (format!("[{negation}{}]", class.replace('\\', "\\\\").replace('[', "\\[")), rest)
            }
            ('{', rest) if let Some((choices, rest)) = rest.split_once('}') => {
                (format!("({})", Vec::from_iter(choices.split(',').map(regex_of_glob)).join("|")), rest)
            }
            (other, rest) => (literal(&other.to_string()), rest),
        };
        regex.push_str(&piece);
        glob = rest;
    }
    regex
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_the_names_that_a_shell_would_match() {
        for (glob, matched, unmatched) in [
            ("*.log", "a b.log", ".a.log"),
            ("*.log", "a.log", "a.log.1"),
            ("a.log", "a.log", "a-log"),
            ("a+(1)^$\\.log*", "a+(1)^$\\.log.2.gz", "aa1.log"),
            ("web?-[!0-4].{log,txt}", "web1-7.txt", "web1-3.log"),
            ("a[*", "a[1]", "a1"),
            (".*log", "syslog", "logs"),
        ] {
            let group = parse(&Pattern::new(&format!("/nowhere/{glob}")).unwrap().group()).unwrap();
            let matches = |name| group.matches(&Path::new("/nowhere").join(name));
            assert!(matches(matched) && !matches(unmatched), "{glob}");
        }
    }
}
