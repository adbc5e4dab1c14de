//! The Flume components that Weir does not have, and the nearest way to do the job of each.

use weir_core::config::Invalid;

struct Unsupported {
    kind: &'static str,
    /// Text that the component's alias or class contains, in lower case. The whole class is not matched, because many
    /// components have copies under other packages.
    pattern: &'static str,
    name: &'static str,
    instead: &'static str,
}

const fn part(kind: &'static str, pattern: &'static str, name: &'static str, instead: &'static str) -> Unsupported {
    Unsupported { kind, pattern, name, instead }
}

const BY_CONNECT: &str = "write to a topic with the kafka sink, and load it from there with a Kafka Connect sink";
const BY_AVRO: &str =
    "use the avro type at both ends. For peers that cannot change, keep a Flume agent between them and Weir";
const BY_COPY: &str =
    "write to HDFS or a local folder with the hdfs sink, and copy finished files with distcp or rclone";

const PARTS: &[Unsupported] = &[
    part("sink", "hbase", "HBase", BY_CONNECT),
    part("sink", "elasticsearch", "Elasticsearch", BY_CONNECT),
    part("sink", "solr", "Solr", BY_CONNECT),
    part("sink", "kudu", "Kudu", BY_CONNECT),
    part("sink", "hive", "Hive", "write with the hdfs sink into an external table's partitions, such as …/dt=%Y-%m-%d"),
    part(
        "sink",
        "kite",
        "Kite dataset",
        "write Avro files with the hdfs sink: fileType = DataStream, serializer = avro_event",
    ),
    part("sink", "thrift", "Thrift", BY_AVRO),
    part("sink", "irc", "IRC", "post to a chat bridge with the http sink"),
    part("sink", "s3", "S3", BY_COPY),
    part("source", "avrolegacy", "Flume 0.9 Avro", BY_AVRO),
    part("source", "thrift", "Thrift", BY_AVRO),
    part("source", "scribe", "Scribe", "have Scribe write files and follow them with the taildir source"),
    part(
        "source",
        "jms",
        "JMS",
        "copy the queue to a topic with a Kafka Connect source, and read that with the kafka source",
    ),
    part("source", "twitter", "Twitter", "run a client that prints a post on each line with the exec source"),
    part("channel", "jdbc", "JDBC", "let Flume empty it, and then use a file channel, which is as durable"),
    part("channel", "pseudotxn", "pseudo-transactional", "use a memory channel"),
];

/// Explains why Weir has no type `wanted`. Returns `None` if `wanted` is neither a known component nor a Java class,
/// and so is probably a typing error. `types` are Weir's types of this kind.
pub fn explain(kind: &str, wanted: &str, types: &[&str]) -> Option<Invalid> {
    let lower = wanted.to_lowercase();
    // A short pattern must start or end a word, or `hive` would match `archive`, and `irc` would match `circular`.
    let has = |pattern: &str| match pattern.len() {
        ..=4 => lower.split('.').any(|word| word.starts_with(pattern) || word.ends_with(&format!("_{pattern}"))),
        _ => lower.contains(pattern),
    };
    if let Some(part) = PARTS.iter().find(|part| part.kind == kind && has(part.pattern)) {
        return Some(Invalid::new(format!("Weir has no {} {kind} ({wanted:?})", part.name), part.instead));
    }
    let (_, class) = lower.rsplit_once('.')?;
    let usual = match kind {
        "source" => {
            "keep it in a Flume agent whose avro sink feeds an avro source here, or run a program with the exec source"
        }
        "sink" => {
            "keep it in a Flume agent whose avro source is fed by an avro sink here, or go through the kafka or http sink"
        }
        _ => "use a memory channel, or a file channel if events must outlast the agent",
    };
    let help = match types.iter().filter(|name| class.contains(&name.replace('_', ""))).max_by_key(|name| name.len()) {
        Some(name) => format!("if it is a variant of Flume's own, write {name}. Otherwise {usual}"),
        None => usual.to_owned(),
    };
    Some(Invalid::new(
        format!("{wanted:?} is a Java class that is not one of Flume's {kind}s, and Weir runs no Java"),
        help,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_named_with_the_nearest_way_to_do_its_job() {
        for (kind, wanted, name, way) in [
            ("sink", "asynchbase", "no HBase sink", "Kafka Connect"),
            ("sink", "org.apache.flume.sink.hbase2.HBase2Sink", "no HBase sink", "Kafka Connect"),
            ("sink", "com.example.elasticsearch2.ElasticSearchSink", "no Elasticsearch sink", "Kafka Connect"),
            ("sink", "MORPHLINE_SOLR", "no Solr sink", "Kafka Connect"),
            ("sink", "hive", "no Hive sink", "hdfs sink"),
            ("sink", "org.apache.flume.sink.kite.DatasetSink", "no Kite", "avro_event"),
            ("sink", "org.apache.flume.sink.ThriftSink", "no Thrift sink", "avro"),
            ("sink", "irc", "no IRC sink", "http"),
            ("source", "jms", "no JMS source", "kafka source"),
            ("source", "org.apache.flume.source.scribe.ScribeSource", "no Scribe source", "taildir"),
            ("source", "com.example.TwitterSource", "no Twitter source", "exec"),
            ("channel", "jdbc", "no JDBC channel", "file channel"),
            ("source", "com.example.TaildirSource", "Java class", "write taildir"),
            ("sink", "com.example.circular.ArchiveSink", "Java class", "avro sink"),
        ] {
            let Invalid { cause, help } = explain(kind, wanted, &["taildir"]).unwrap();
            assert!(cause.contains(name) && cause.contains(wanted) && help.contains(way), "{cause}: {help}");
        }
        assert_eq!(explain("sink", "hfds", &["hdfs"]), None);
    }
}
