//! The flags of `weir init`.

use std::path::PathBuf;

use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for agent.conf and table.schema [default: the current one]
    pub dir: Option<PathBuf>,
    /// Where the events come from [default: what --path or --topic implies]
    #[arg(long, alias = "source", value_name = "SOURCE", ignore_case = true)]
    pub from: Option<Origin>,
    /// A log file, a folder of logs, or a glob in quotes such as '/var/log/app/*.log'. May be repeated
    #[arg(long, aliases = ["paths", "file", "files", "glob", "logs", "input"])]
    #[arg(conflicts_with_all = ["topic", "brokers"])]
    pub path: Vec<String>,
    /// The Kafka topic, or several with commas between
    #[arg(long, alias = "topics")]
    pub topic: Option<String>,
    /// Kafka's brokers, with commas between
    #[arg(long, aliases = ["broker", "bootstrap-servers", "bootstrap-server", "bootstrap"], value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// The consumer group [default: a name made from the table's location]
    #[arg(long, alias = "group-id", value_name = "NAME", conflicts_with = "path")]
    pub group: Option<String>,
    /// A setting of the Kafka consumer, such as security.protocol=SSL. May be repeated
    #[arg(long, short = 'X', value_name = "KEY=VALUE", conflicts_with = "path")]
    pub consumer_property: Vec<String>,
    /// A file of sample lines to look at, in place of the files or the topic. - is standard input
    #[arg(long, value_name = "FILE")]
    pub sample: Option<PathBuf>,
    /// What the events are [default: what the sample shows]
    #[arg(long, ignore_case = true)]
    pub format: Option<FormatName>,
    /// The text of nginx's log_format, for an access log that has a layout of its own
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["regex", "columns", "delimiter"])]
    pub nginx_format: Option<String>,
    /// A regular expression whose named groups become the columns
    #[arg(long, value_name = "PATTERN", conflicts_with_all = ["columns", "delimiter"])]
    pub regex: Option<String>,
    /// The names of the columns of CSV, with commas between [default: those of its header]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// The text between the columns of CSV or between pairs, or tab [default: what the sample shows]
    #[arg(long, value_name = "TEXT")]
    pub delimiter: Option<String>,
    /// Of a change stream, keep the changes of this table alone
    #[arg(long, value_name = "[DATABASE.]TABLE")]
    pub source_table: Option<String>,
    /// The field that says when an event happened, such as meta.sent [default: the likeliest in the sample]
    #[arg(long, aliases = ["time", "timestamp-field"], value_name = "PATH")]
    pub time_field: Option<String>,
    /// How that field is written, such as 'dd/MM/yyyy HH:mm', if it is no epoch number or ISO date
    #[arg(long, value_name = "PATTERN", requires = "time_field")]
    pub time_format: Option<String>,
    /// The zone in which days begin, and of times that have no offset [default: this machine's]
    #[arg(long, aliases = ["timezone", "zone", "tz"], value_name = "ZONE")]
    pub time_zone: Option<String>,
    /// The table's folder: a local path, or an hdfs:// URL [default: DIR/table]
    #[arg(long, short = 'o', aliases = ["output", "out"], value_name = "FOLDER")]
    pub to: Option<String>,
    /// Register the table and its partitions in this Hive metastore, such as thrift://metastore:9083
    #[arg(long, alias = "hive-metastore", value_name = "URI")]
    pub metastore: Option<String>,
    /// The table's name in the metastore [default: that of the topic or the log]. With no metastore, its folder
    #[arg(long, alias = "hive-table", value_name = "[DATABASE.]NAME")]
    pub table: Option<String>,
    /// The table's database in the metastore
    #[arg(long, alias = "hive-database", value_name = "NAME", requires = "metastore")]
    pub database: Option<String>,
    /// Replace agent.conf and table.schema if they exist
    #[arg(long, alias = "overwrite")]
    pub force: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Origin {
    #[value(aliases = ["file", "taildir", "log", "logs"])]
    Files,
    Kafka,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FormatName {
    #[value(aliases = ["jsonl", "ndjson", "json-lines"])]
    Json,
    #[value(aliases = ["nginx", "apache", "combined", "common"])]
    AccessLog,
    Maxwell,
    Canal,
    Debezium,
    #[value(alias = "tsv")]
    Csv,
    Logfmt,
    KeyValue,
    Regex,
}
