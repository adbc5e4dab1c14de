//! Reads the configuration that the flags name, and plans its flows.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use tracing::Level;
use weir_core::config::{Agent, Problem, Problems, Request, Section, Severity, Zone, is_secret};
use weir_core::text::escape::quoted;
use weir_storage::store::HadoopConf;
use weir_storage::table::TableSink;
use weir_wasm::chain::Loader;
use weir_wasm::sandbox::{AgentInfo, Sandbox};

use super::state::State;
use super::{count, logging};
use crate::agent::{AgentPlan, ComponentKeys, Replan};
use crate::connector::component::Context;
use crate::topology::{self, ChannelLogs, FlowPlan, SavedConfiguration};

#[derive(clap::Args, Clone)]
pub struct Configuration {
    /// A Flume properties file. Later files override earlier ones
    #[arg(short = 'f', long = "conf-file", value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// The agent's name, if the files define several
    #[arg(short = 'n', long = "name", value_name = "AGENT")]
    pub agent: Option<String>,
    /// The folder of core-site.xml and hdfs-site.xml [default: $HADOOP_CONF_DIR, $HADOOP_HOME/etc/hadoop, /etc/hadoop/conf]
    #[arg(short = 'c', long = "conf", value_name = "DIR")]
    pub hadoop: Option<PathBuf>,
    /// A system property, for ${sys:KEY}. user.timezone sets the agent's zone
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    pub properties: Vec<String>,
    /// The agent's own folder [default: $XDG_STATE_HOME/weir/<name>-<hash>]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// The largest configuration file to read
    #[arg(long, value_name = "SIZE", default_value = "8MiB")]
    pub max_config_size: bytesize::ByteSize,
}

/// A configuration that has been read, and not yet planned.
pub struct Loaded {
    /// `None` if the files do not define the agent without errors.
    pub agent: Option<Agent>,
    pub context: Context,
    pub problems: Problems,
    files: Vec<PathBuf>,
    state_folder: PathBuf,
    is_offline: bool,
    flags: String,
}

pub struct Planned {
    pub agent: String,
    pub files: Vec<PathBuf>,
    pub flows: Vec<FlowPlan>,
    pub logs: ChannelLogs,
    pub context: Context,
    pub problems: Problems,
    keys: ComponentKeys,
    /// The keys of the sources, which may define interceptors that they do not list.
    pub(super) sources: Vec<Section>,
    /// The flags that give another command this configuration.
    pub flags: String,
    /// `None` if there is no agent.
    pub(super) loader: Option<Loader>,
}

impl Configuration {
    pub fn of_file(file: PathBuf) -> Self {
        Self {
            files: vec![file],
            agent: None,
            hadoop: None,
            properties: Vec::new(),
            state_dir: None,
            max_config_size: bytesize::ByteSize::mib(8),
        }
    }

    /// Plans the flows and fails on any error. Warnings alone are not printed.
    pub fn plan_or_fail(&self) -> Result<Planned> {
        self.load()?.plan(None)?.or_fail()
    }

    pub fn load(&self) -> Result<Loaded> {
        self.load_as(false)
    }

    /// Reads the configuration. If `is_offline`, no config filter's command is run and no module is fetched from HDFS,
    /// so the plan can be described but not run.
    pub fn load_as(&self, is_offline: bool) -> Result<Loaded> {
        let request = self.request(is_offline);
        let zone = match request.system.get("user.timezone") {
            Some(name) => Zone::named(name).ok_or_else(|| format!("-Duser.timezone={name:?}")),
            None => Zone::of_process().map_err(|name| format!("TZ={name:?}")),
        };
        let zone = zone.map_err(|setting| {
            anyhow!("{setting} is not a zone\n  help: write a name such as Asia/Shanghai, or GMT+8")
        })?;
        let hadoop = Arc::new(HadoopConf::load(self.hadoop.as_deref(), &request.system)?);
        let context = Context { zone, hadoop, system: request.system.clone(), infers_schema: false };
        let mut problems = Problems::default();
        let agent = Agent::read(&request, zone, &mut problems);
        // A failure is ignored here, since only `weir run` needs the state folder.
        let state_folder = agent.as_ref().and_then(|agent| self.state_folder(&agent.name).ok()).unwrap_or_default();
        Ok(Loaded { agent, context, problems, files: request.files, state_folder, is_offline, flags: self.flags() })
    }

    /// Secret properties are left out.
    fn flags(&self) -> String {
        let path = |path: &PathBuf| std::path::absolute(path).as_ref().unwrap_or(path).to_string_lossy().into_owned();
        let properties = self.properties.iter().filter(|pair| !is_secret(pair.split('=').next().unwrap_or_default()));
        let flags = (self.files.iter().map(|file| ("-f", path(file))))
            .chain(self.agent.iter().map(|name| ("-n", name.clone())))
            .chain(self.hadoop.iter().map(|folder| ("-c", path(folder))))
            .chain(properties.map(|pair| ("-D", pair.clone())))
            .chain(self.state_dir.iter().map(|folder| ("--state-dir", path(folder))));
        Vec::from_iter(flags.map(|(flag, value)| format!("{flag} {}", quoted(&value)))).join(" ")
    }

    fn request(&self, is_offline: bool) -> Request {
        let pairs = self.properties.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Request {
            files: self.files.clone(),
            agent: self.agent.clone(),
            system: pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            max_file_bytes: self.max_config_size.as_u64(),
            conf_folder: self.hadoop.clone(),
            runs_commands: !is_offline,
        }
    }

    pub fn state_folder(&self, agent: &str) -> Result<PathBuf> {
        match &self.state_dir {
            Some(folder) => Ok(std::path::absolute(folder)?),
            None => State::folder_of(agent, &self.files[0]),
        }
    }
}

impl Loaded {
    /// Plans the flows. Given an agent's `state` folder, the plan has the guests that the agent would resume with,
    /// including swaps.
    pub fn plan(self, state: Option<&Path>) -> Result<Planned> {
        let Some(agent) = &self.agent else { return Ok(self.plan_with(None)) };
        let agent_info = AgentInfo { agent: agent.name.clone(), zone: self.context.zone };
        let sandbox = Sandbox::new(agent_info, state.map(|folder| folder.join("compiled")))?;
        let loader = Loader::new(sandbox, self.context.hadoop.clone());
        Ok(self.plan_with(Some(state.into_iter().fold(loader, Loader::keeping_state_in))))
    }

    fn plan_with(self, loader: Option<Loader>) -> Planned {
        let Self { agent, context, mut problems, files, state_folder, is_offline, flags } = self;
        let sources = agent.as_ref().map(|agent| agent.sources.clone()).unwrap_or_default();
        let loader = loader.map(|it| if is_offline { it } else { it.online(context.hadoop.clone()) });
        let name = agent.as_ref().map(|agent| agent.name.clone()).unwrap_or_default();
        let (keys, is_sound) = (agent.as_ref().map(ComponentKeys::of).unwrap_or_default(), problems.errors() == 0);
        let plan = |(agent, loader)| topology::plan(agent, &context, loader, &state_folder, &mut problems);
        // An error that belongs to no component leaves no flows, since `--skip-broken` cannot skip it.
        let (flows, mut logs) = agent.zip(loader.as_ref()).map(plan).filter(|_| is_sound).unwrap_or_default();
        logs.configuration = SavedConfiguration::of(&name, &files);
        Planned { agent: name, files, flows, logs, context, problems, keys, sources, flags, loader }
    }
}

impl Planned {
    /// Fails, after printing the problems, if any problem is an error.
    pub fn or_fail(self) -> Result<Self> {
        self.require_valid(false).inspect_err(|_| self.log_problems())?;
        Ok(self)
    }

    pub fn table_sinks(&self) -> impl Iterator<Item = Arc<TableSink>> {
        self.flows.iter().flat_map(|flow| &flow.sinks).filter_map(|sink| sink.plan.table().cloned())
    }

    pub fn into_agent_plan(self) -> AgentPlan {
        AgentPlan { flows: self.flows, context: self.context, keys: self.keys, logs: self.logs }
    }

    /// Returns a function that plans this agent again, for reloads. The only errors that it tolerates are those that
    /// `--skip-broken` skipped at the start.
    pub fn replan(&self, configuration: &Configuration) -> Replan {
        let configuration = Configuration { agent: Some(self.agent.clone()), ..configuration.clone() };
        let zone = self.context.zone;
        let (loader, skipped) = (self.loader.clone(), Vec::from_iter(self.errors().map(|error| error.key.clone())));
        Box::new(move |see_sources| {
            let loaded = configuration.load();
            match &loaded {
                Ok(Loaded { agent, .. }) => agent.iter().for_each(|agent| see_sources(&agent.sources)),
                // The error is outside the properties, such as in Hadoop's XML files, so the sources' keys can still be
                // read.
                Err(_) => Agent::read(&configuration.request(false), zone, &mut Problems::default())
                    .iter()
                    .for_each(|agent| see_sources(&agent.sources)),
            }
            let planned = loaded?.plan_with(loader.clone());
            let errors: String = planned.errors().map(|error| format!("\n  {error}")).collect();
            let has_no_new_error = planned.errors().all(|error| skipped.contains(&error.key));
            planned.require_valid(has_no_new_error).map_err(|verdict| anyhow!("{verdict}{errors}"))?;
            planned.log_problems();
            Ok(planned.into_agent_plan())
        })
    }

    fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.with(Severity::Error)
    }

    pub fn log_problems(&self) {
        for problem in self.problems.sorted() {
            let level = if problem.severity == Severity::Error { Level::ERROR } else { Level::WARN };
            logging::tell(level, problem.to_string());
        }
    }

    pub fn write_problems(&self, out: &mut dyn Write) -> io::Result<()> {
        self.problems.sorted().into_iter().try_for_each(|problem| {
            writeln!(out, "{}: {problem}", if problem.severity == Severity::Error { "error" } else { "warning" })
        })
    }

    /// Fails if there is nothing to run, or if something is broken and may not be skipped.
    pub fn require_valid(&self, skip_broken: bool) -> Result<()> {
        match self.problems.errors() as u64 {
            0 if self.flows.is_empty() => {
                bail!("the agent has no flow\n  help: list a source, a channel and a sink, and connect them")
            }
            errors if errors > 0 && (self.flows.is_empty() || !skip_broken) => {
                bail!("the configuration has {}", count(errors, "error"))
            }
            _ => Ok(()),
        }
    }
}
