//! `weir agent`: `weir run` with the flags of `flume-ng agent`.

mod flume_env;
mod words;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use self::words::for_clap;
use super::run;

const ELSEWHERE: [&str; 3] = ["conf_uri", "zookeeper", "conf_provider"];

#[derive(clap::Args)]
#[group(skip)]
#[command(args_override_self = true, after_help = "The JVM's -X, -javaagent, -agentlib and -agentpath have no effect.")]
#[command(mut_arg("files", |files| files.required(false).required_unless_present_any(ELSEWHERE)))]
#[command(mut_arg("hadoop", |folder| folder.help("The folder of flume-env.sh, core-site.xml and hdfs-site.xml")))]
pub struct Arguments {
    #[command(flatten)]
    run: run::Arguments,
    /// Only print the `weir run` command that this amounts to
    #[arg(short = 'd', long)]
    dryrun: bool,
    /// Its folders are searched for Hadoop's XML files, after --conf
    #[arg(short = 'C', long, value_name = "PATHS")]
    classpath: Option<String>,
    /// A file: URL, in place of -f
    #[arg(short = 'u', long, value_name = "URL")]
    conf_uri: Vec<String>,
    #[arg(short = 'z', long = "zkConnString", hide = true)]
    zookeeper: Option<String>,
    #[arg(long, alias = "prov", hide = true)]
    conf_provider: Option<String>,
    #[command(flatten)]
    _needless: Needless,
    /// Words that belong to no flag, which flume-ng passes over
    #[arg(hide = true)]
    strays: Vec<OsString>,
}

/// They serve what Weir lacks or refuses. A changed file is noticed within a second, so there is no interval to set.
#[derive(clap::Args)]
struct Needless {
    #[arg(long, hide = true)]
    plugins_path: Option<String>,
    #[arg(short = 'i', long, hide = true)]
    poll_interval: Option<String>,
    #[arg(short = 'p', long = "zkBasePath", hide = true)]
    zookeeper_path: Option<String>,
    #[arg(short = 'a', long, hide = true)]
    auth_provider: Option<String>,
    #[arg(long, alias = "user", hide = true)]
    conf_user: Option<String>,
    #[arg(long, alias = "pwd", hide = true)]
    conf_password: Option<String>,
    #[arg(short = 'b', long, hide = true)]
    backup_directory: Option<String>,
}

pub fn run(mut arguments: Arguments) -> Result<()> {
    if arguments.zookeeper.is_some() {
        bail!(
            "Weir does not read its configuration from ZooKeeper\n  help: save the agent's node to a file, and pass -f"
        );
    }
    if arguments.conf_provider.is_some() {
        bail!("Weir runs no Java class to get its configuration\n  help: save the properties to a file, and pass -f");
    }
    let configuration = &mut arguments.run.configuration;
    configuration.files.extend(arguments.conf_uri.iter().map(|url| file_of(url)).collect::<Result<Vec<_>>>()?);
    // flume-ng also ignores a missing folder, and many scripts give a relative path that does not exist.
    let missing = configuration.hadoop.take_if(|folder| !folder.is_dir());
    let of_script = flume_env::properties(configuration.hadoop.as_deref())?;
    configuration.properties.splice(..0, of_script);
    super::logging::start(&configuration.properties);
    missing.inspect(|folder| tracing::warn!("--conf {folder:?} is not a folder, and has no effect"));
    for word in arguments.strays.iter().map(|word| words::without_secret(&word.to_string_lossy())) {
        tracing::warn!("the word {word:?} has no effect (help: write a property as -Dname=value, with no blank in it)");
    }

    let classpath = [arguments.classpath, std::env::var("FLUME_CLASSPATH").ok()];
    let on_classpath = classpath.iter().flatten().flat_map(std::env::split_paths);
    let with_xml = configuration.hadoop.clone().into_iter().chain(on_classpath).find(|it| has_hadoop_files(it));
    configuration.hadoop = with_xml.or(configuration.hadoop.take());
    if arguments.dryrun {
        return Ok(writeln!(io::stdout(), "{}", words::of_run(&arguments.run))?);
    }
    run::run(&arguments.run)
}

fn has_hadoop_files(folder: &Path) -> bool {
    ["core-site.xml", "hdfs-site.xml"].iter().any(|name| folder.join(name).is_file())
}

/// Turns a `file:` URL or a plain path into a path. The error does not repeat the URL, which may hold a password.
fn file_of(text: &str) -> Result<PathBuf> {
    match url::Url::parse(text).map(|url| url.to_file_path().ok().filter(|_| url.scheme() == "file")) {
        Ok(Some(path)) => Ok(path),
        Err(_) if !text.contains("://") => Ok(text.into()),
        _ => bail!(
            "Weir reads its configuration only from files\n  \
             help: fetch it with curl, and pass -f. The agent reloads the file whenever it is replaced"
        ),
    }
}
