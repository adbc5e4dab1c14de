//! The generated reference pages on commands and metrics match what the program prints.
//!
//! With `WEIR_UPDATE_MANUAL=1`, a test writes its part of the page instead of comparing it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use fancy_regex::Regex;

use crate::support::checkout;
use crate::support::job::Job;
use crate::support::store::Store;

const START: &str = "by tests/manual/generated.rs. -->\n";
const END: &str = "<!-- End of generated text. -->";

#[track_caller]
fn assert_current(page: &str, generated: &str) {
    let text = fs::read_to_string(checkout(page)).unwrap();
    let (before, rest) = text.split_once(START).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    let current = format!("{before}{START}\n{}\n\n{END}{after}", generated.trim());
    if std::env::var_os("WEIR_UPDATE_MANUAL").is_some() {
        return fs::write(checkout(page), current).unwrap();
    }
    let change = text.lines().zip(current.lines()).find(|(stale, fresh)| stale != fresh);
    assert!(text == current, "{page} is out of date: run this test with WEIR_UPDATE_MANUAL=1\n{change:#?}");
}

/// Escapes what Markdown would take for a tag, emphasis or the end of a cell.
fn markdown(text: &str) -> String {
    let pieces = text.split('`').enumerate().map(|(index, piece)| match index % 2 {
        0 => piece.replace('<', "\\<").replace('*', "\\*").replace('$', "\\$"),
        _ => piece.to_owned(),
    });
    Vec::from_iter(pieces).join("`").replace('|', "\\|")
}

/// A line of `--help` under a heading: a subcommand, an argument or a flag.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    name: String,
    meaning: String,
}

#[derive(Default)]
struct Help {
    usage: String,
    paragraphs: Vec<String>,
    subcommands: Vec<Entry>,
    arguments: Vec<Entry>,
}

impl Help {
    fn of(job: &Job, command: &str) -> Self {
        let output = job.weir().args(command.split(' ').skip(1)).arg("--help").env("COLUMNS", "100").output().unwrap();
        assert!(output.status.success(), "{command} --help");
        let mut help = Self::default();
        for block in String::from_utf8(output.stdout).unwrap().trim().split("\n\n") {
            match (block.strip_prefix("Usage: "), block.split_once(":\n")) {
                (Some(usage), _) => help.usage = usage.to_owned(),
                (_, Some(("Commands", lines))) => help.subcommands = entries(lines),
                (_, Some((_, lines))) => help.arguments.extend(entries(lines)),
                _ => help.paragraphs.push(block.replace('\n', " ")),
            }
        }
        help
    }
}

fn entries(lines: &str) -> Vec<Entry> {
    // A name is indented by at most six columns, and the continuation of a wrapped description by more.
    let unwrapped = Regex::new(r"\n {7,}").unwrap().replace_all(lines, "  ");
    let entry = |line: &str| {
        let (name, meaning) = line.trim().split_once("  ").unwrap_or_else(|| panic!("{line:?} has no help"));
        Entry { name: name.to_owned(), meaning: Vec::from_iter(meaning.split_whitespace()).join(" ") }
    };
    unwrapped.lines().map(entry).collect()
}

/// The page of commands, on which a flag is explained only under the first command that takes it.
#[derive(Default)]
struct Commands {
    text: String,
    explained_under: BTreeMap<Entry, String>,
}

impl Commands {
    fn add(&mut self, job: &Job, command: &str) {
        let help = Help::of(job, command);
        if command == "weir" {
            self.text += "## Flags of every command\n\n";
            self.add_arguments(command, help.arguments.iter().filter(|it| !it.name.ends_with("--version")));
        } else if help.subcommands.is_empty() {
            self.text += &format!("## `{command}`\n\n    {}\n\n", help.usage);
            for paragraph in &help.paragraphs {
                self.text += &format!("{}.\n\n", markdown(paragraph.trim_end_matches('.')));
            }
            self.add_arguments(command, help.arguments.iter());
        }
        for subcommand in help.subcommands.iter().filter(|it| it.name != "help") {
            self.add(job, &format!("{command} {}", subcommand.name));
        }
    }

    fn add_arguments<'a>(&mut self, command: &str, arguments: impl Iterator<Item = &'a Entry>) {
        let (mut rows, mut shared) = (String::new(), BTreeMap::<_, Vec<_>>::new());
        for entry in arguments {
            let first = self.explained_under.entry(entry.clone()).or_insert_with(|| command.to_owned());
            if first == command || !entry.name.starts_with('-') || entry.name == "--json" {
                rows += &format!("| `{}` | {} |\n", entry.name.replace('|', "\\|"), markdown(&entry.meaning));
            } else if first != "weir" {
                let flag = entry.name.split([',', ' ']).next().unwrap();
                shared.entry(first.clone()).or_default().push(format!("`{flag}`"));
            }
        }
        if !rows.is_empty() {
            self.text += &format!("| Argument | Meaning |\n|---|---|\n{rows}\n");
        }
        for (first, flags) in shared {
            let anchor = first.replace(' ', "-");
            self.text += &format!("Flags shared with [`{first}`](#{anchor}): {}.\n\n", flags.join(", "));
        }
    }
}

#[test]
fn the_page_of_commands_is_what_their_help_says() {
    let mut commands = Commands::default();
    commands.add(&Job::plain(Store::Local), "weir");
    assert_current("docs/reference/commands.md", &commands.text);
}

/// Checks the page of metrics. `scrape` must come from an agent that serves every metric, which needs a Kafka broker.
#[track_caller]
pub fn assert_the_page_of_metrics_describes(scrape: &str) {
    let label = Regex::new(r#"[{,](\w+)=""#).unwrap();
    let mut table = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n".to_owned();
    for family in scrape.split("# HELP ").skip(1) {
        let mut lines = family.lines();
        let (name, meaning) = lines.next().unwrap().split_once(' ').unwrap();
        let (_, kind) = lines.next().unwrap().rsplit_once(' ').unwrap();
        let labels = lines.flat_map(|series| label.captures_iter(series)).map(|it| format!("`{}`", &it.unwrap()[1]));
        let labels = Vec::from_iter(BTreeSet::from_iter(labels)).join(", ");
        table += &format!("| `{name}` | {kind} | {labels} | {} |\n", markdown(meaning));
    }
    assert_current("docs/reference/metrics.md", &table);
}
