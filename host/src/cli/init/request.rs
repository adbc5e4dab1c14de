//! Turns the flags into a whole request with absolute paths. On a terminal it asks for what is missing.

use std::io::{self, IsTerminal, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use sha2::{Digest, Sha256};
use weir_core::config::Zone;
use weir_core::text::escape::plain;

use super::files::Pattern;
use super::flags::{Arguments, Origin};

pub struct Request<'a> {
    pub flags: &'a Arguments,
    pub dir: PathBuf,
    pub input: Input,
    pub zone: Zone,
    /// The URL of the table's folder.
    pub table: String,
    pub hive: Option<HiveTable>,
    /// A name for the events, in lower-case ASCII letters, digits and `_`.
    pub name: String,
}

pub enum Input {
    Files(Vec<Pattern>),
    Kafka { brokers: String, topic: String, settings: Vec<(String, String)> },
}

pub struct HiveTable {
    pub metastore: String,
    pub database: String,
    pub name: String,
}

impl<'a> Request<'a> {
    pub fn read(flags: &'a Arguments) -> Result<Self> {
        let dir = path::absolute(flags.dir.as_deref().unwrap_or(Path::new(".")))?;
        ensure!(
            !dir.exists() || dir.is_dir(),
            "{} is not a folder\n  help: if the shell has expanded a glob, put the glob in quotes",
            plain(&dir.to_string_lossy())
        );
        let zone = match &flags.time_zone {
            Some(name) => Zone::named(name).ok_or_else(|| format!("--time-zone {name:?}")),
            None => Zone::of_process().map_err(|name| format!("TZ={name:?}")),
        };
        let zone =
            zone.map_err(|it| anyhow!("{it} is not a zone\n  help: pass --time-zone Asia/Shanghai, or GMT+8 or UTC"))?;
        let input = Input::read(flags)?;
        let name = simple_name(match (&flags.source_table, &input) {
            (Some(name), _) | (None, Input::Kafka { topic: name, .. }) => name,
            (None, Input::Files(patterns)) => &patterns[0].subject,
        });

        let names_hive_table = |table: &&str| flags.metastore.is_some() && !table.contains('/');
        let (hive_name, folder) = (flags.table.as_deref().filter(names_hive_table), flags.table.as_deref());
        let table = match (flags.to.as_deref(), folder.filter(|_| hive_name.is_none())) {
            (Some(_), Some(_)) => {
                bail!("--to and --table both give the table's folder\n  help: --table is a name only with --metastore")
            }
            (Some(folder), None) | (None, Some(folder)) => url_of(folder)?,
            (None, None) => url_of(text_of(&dir.join("table"))?)?,
        };
        let hive = flags.metastore.as_ref().map(|metastore| {
            let name = hive_name.unwrap_or(&name);
            let (database, name) =
                name.split_once('.').unwrap_or((flags.database.as_deref().unwrap_or("default"), name));
            let scheme = if metastore.contains("://") { "" } else { "thrift://" };
            HiveTable {
                metastore: format!("{scheme}{metastore}"),
                database: database.to_owned(),
                name: name.to_owned(),
            }
        });
        Ok(Self { flags, dir, input, zone, table, hive, name })
    }

    pub fn configuration_file(&self) -> PathBuf {
        self.dir.join("agent.conf")
    }

    pub fn schema_file(&self) -> PathBuf {
        self.dir.join("table.schema")
    }

    /// A job that is written again for another table must read its logs from their start.
    pub fn position_file(&self) -> PathBuf {
        self.dir.join(format!("state/positions-{}.json", self.table_digest()))
    }

    pub fn is_from_kafka(&self) -> bool {
        matches!(self.input, Input::Kafka { .. })
    }

    /// Two tables that are filled from one topic need two groups, and all the agents of one table need one group.
    pub fn consumer_group(&self) -> String {
        self.flags.group.clone().unwrap_or_else(|| format!("weir-{}-{}", self.name, self.table_digest()))
    }

    fn table_digest(&self) -> String {
        Sha256::digest(&self.table)[..4].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Input {
    fn read(flags: &Arguments) -> Result<Self> {
        let implied = match (&flags.path[..], flags.topic.as_ref().or(flags.brokers.as_ref())) {
            ([], None) => None,
            ([], Some(_)) => Some(Origin::Kafka),
            _ => Some(Origin::Files),
        };
        ensure!(
            flags.from.zip(implied).is_none_or(|(given, implied)| given == implied),
            "--from does not agree with the other flags\n  \
             help: files take --path, and kafka takes --topic and --brokers"
        );
        let origin = match flags.from.or(implied) {
            Some(origin) => origin,
            None => {
                ask("--from", "Where do the events come from: files or kafka?", |it| Origin::from_str(it, true).ok())?
            }
        };
        let given_or_asked = |given: Option<&String>, flag, question| match given.filter(|it| !it.trim().is_empty()) {
            Some(given) => Ok(given.clone()),
            None => ask(flag, question, |answer| Some(answer.to_owned())),
        };
        if origin == Origin::Files {
            let question = "Which file, folder or glob has the logs, such as /var/log/nginx/access.log?";
            let first = given_or_asked(flags.path.first(), "--path", question)?;
            let paths = [&first].into_iter().chain(flags.path.iter().skip(1));
            return paths.map(|path| Pattern::new(path)).collect::<Result<_>>().map(Self::Files);
        }
        let question = "Where are Kafka's brokers, such as broker1:9092?";
        Ok(Self::Kafka {
            brokers: given_or_asked(flags.brokers.as_ref(), "--brokers", question)?,
            topic: given_or_asked(flags.topic.as_ref(), "--topic", "Which topic has the events?")?,
            settings: flags.consumer_property.iter().map(|pair| consumer_setting(pair)).collect::<Result<_>>()?,
        })
    }
}

/// Asks until `read` accepts an answer. Without a terminal, the error names the flag.
fn ask<T>(flag: &str, question: &str, read: impl Fn(&str) -> Option<T>) -> Result<T> {
    while io::stdin().is_terminal() && io::stderr().is_terminal() {
        write!(io::stderr(), "{question} ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            break;
        }
        // People quote a glob out of habit.
        if let Some(value) = Some(answer.trim().trim_matches(['\'', '"'])).filter(|it| !it.is_empty()).and_then(&read) {
            return Ok(value);
        }
    }
    bail!("{flag} is missing. {question}\n  help: pass {flag}, or run weir init on a terminal to be asked")
}

/// The error does not quote the pair, which may hold a password.
fn consumer_setting(pair: &str) -> Result<(String, String)> {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    let (key, value) = (pair.split_once('=').filter(|(key, _)| is_key(key)))
        .context("a --consumer-property is not KEY=VALUE\n  help: write one such as security.protocol=SSL")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// A path with no scheme is local, whatever `fs.defaultFS` is, as every other path on this command line is.
fn url_of(folder: &str) -> Result<String> {
    let has_scheme = folder.split_once(":/").is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphanumeric));
    let url = if has_scheme { folder.to_owned() } else { format!("file://{}", absolute(folder)?) };
    Ok(url.trim_end_matches('/').to_owned())
}

/// Also expands `~`, which a shell leaves alone inside quotes.
pub fn absolute(path: &str) -> Result<String> {
    let below_home = path.strip_prefix("~/").zip(std::env::home_dir()).map(|(below, home)| home.join(below));
    let path = path::absolute(below_home.unwrap_or_else(|| path.into())).context("a path is empty")?;
    text_of(&path).map(str::to_owned)
}

pub fn text_of(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("a configuration cannot hold {path:?}, which is not UTF-8"))
}

fn simple_name(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words.take(6)).join("_").to_ascii_lowercase();
    if name.starts_with(char::is_alphabetic) && name.len() <= 100 { name } else { "events".to_owned() }
}
