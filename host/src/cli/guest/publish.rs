//! `weir guest publish`, which checks a module and puts it where agents look for it.
//!
//! Agents see the old module or the new module, and never a partial file. The old module is kept as `URL.previous`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use serde_json::json;
use weir_core::config::Zone;
use weir_core::ids::random_name;
use weir_storage::store::{Access, HadoopConf, Hdfs, HdfsOptions, Kind, Location, Stores};
use weir_wasm::sandbox::{AgentInfo, Guest, Instance, Limits, Sandbox, Setup, StartError, digest};

use super::choice;

/// The limits for the check. They are generous, since each agent applies its own limits.
const LIMITS: Limits = Limits { memory: 1 << 30, timeout: Duration::from_secs(5) };

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Arguments {
    /// The .wasm file [default: that of the guest whose folder this is]
    module: Option<PathBuf>,
    /// What the agents' interceptor names as its type: an hdfs:// URL, or a local path
    url: String,
    /// Put back the module that was there before. It needs no MODULE
    #[arg(long)]
    previous: bool,
    /// The folder of core-site.xml and hdfs-site.xml [default: $HADOOP_CONF_DIR, $HADOOP_HOME/etc/hadoop, /etc/hadoop/conf]
    #[arg(short = 'c', long = "conf", value_name = "DIR")]
    hadoop: Option<PathBuf>,
    /// The largest module to read
    #[arg(long, value_name = "SIZE", default_value = "64MiB")]
    max_module_size: ByteSize,
    /// Print the digests as JSON
    #[arg(long)]
    json: bool,
}

struct Library {
    stores: Stores,
    limit: ByteSize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let hadoop = Arc::new(HadoopConf::load(arguments.hadoop.as_deref(), &BTreeMap::new())?);
    let is_folder = arguments.url.ends_with('/') || Path::new(&arguments.url).is_dir();
    ensure!(!is_folder, "{} is a folder\n  help: add the name of the file that the agents read", arguments.url);
    let url = match arguments.url.contains("://") {
        true => hadoop.locate(&arguments.url)?,
        false => local(arguments.url.as_ref())?,
    };
    let stores = Stores::new(Hdfs::new(hadoop, &HdfsOptions::default()));
    let library = Library { stores, limit: arguments.max_module_size };
    let backup = url.parent().join(&format!("{}.previous", url.name()));
    let origin = match &arguments.module {
        _ if arguments.previous => backup.clone(),
        Some(module) => local(module)?,
        None => local(&choice::built_module(None)?)?,
    };
    let module = library.read(&origin)?.with_context(|| match arguments.previous {
        true => format!("{url} has no previous module\n  help: publish the one that is wanted"),
        false => format!("there is no file {origin}\n  help: name the .wasm file that the guest's build makes"),
    })?;
    check(&module).with_context(|| format!("{origin} is not published"))?;

    let present = library.read(&url)?;
    if present.as_ref() != Some(&module) {
        let mut writes = Vec::from_iter(present.iter().map(|present| (&backup, present)).chain([(&url, &module)]));
        // The order is chosen so that a crash between the writes leaves the module to go back to in one of the two
        // files.
        if arguments.previous {
            writes.reverse();
        }
        writes.into_iter().try_for_each(|(location, bytes)| library.replace(location, bytes))?;
    }
    let (digest, replaced) = (digest(&module), present.as_deref().map(digest));
    let text = match &replaced {
        _ if arguments.json => json!({ "url": url, "digest": digest, "replaced": replaced }).to_string(),
        Some(replaced) if *replaced == digest => format!("{url} already holds {digest}"),
        Some(replaced) => format!("{url} now holds {digest}\n--previous puts back {replaced:.12}"),
        None => format!("{url} now holds {digest}"),
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Checks that the module loads and fits the interface. Failing to start is no error, since only the agents have the
/// guest's settings.
fn check(module: &[u8]) -> Result<()> {
    let sandbox = Sandbox::new(AgentInfo { agent: String::new(), zone: Zone::UTC }, None)?;
    let setup = Setup { name: "the guest".into(), settings: BTreeMap::new(), data: BTreeMap::new(), limits: LIMITS };
    match Instance::start(&Guest::new(&sandbox, sandbox.load(module)?, setup, Default::default())) {
        Ok(instance) => instance.close(),
        Err(StartError::Refused(_)) => {}
        Err(StartError::Failed(failure)) => tracing::warn!("with no settings, it does not start: {failure}"),
        Err(error @ StartError::Mismatch(_)) => bail!("{error}\n  help: rebuild it for wit/interceptor.wit"),
    }
    Ok(())
}

impl Library {
    fn read(&self, file: &Location) -> Result<Option<Vec<u8>>> {
        let limit = self.limit;
        let bytes = match self.stores.of(file).read_at_most(file, limit.as_u64().saturating_add(1)) {
            Err(error) if error.kind == Kind::NotFound => return Ok(None),
            read => read?,
        };
        ensure!(bytes.len() as u64 <= limit.as_u64(), "{file} is over {limit}\n  help: raise --max-module-size");
        Ok(Some(bytes))
    }

    fn replace(&self, file: &Location, bytes: &[u8]) -> Result<()> {
        let store = self.stores.of(file);
        let draft = file.parent().join(&format!(".{}.{}", file.name(), random_name()));
        store.make_folder(&file.parent(), Access::Everyone)?;
        Ok(store.write_draft(&draft, bytes.to_vec(), || store.replace(&draft, file))?)
    }
}

fn local(path: &Path) -> Result<Location> {
    Ok(Location::local(&std::path::absolute(path)?))
}
