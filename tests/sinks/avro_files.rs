//! `AvroEventSerializer`, whose event bodies are Avro datums: where schemas come from, and which events are refused.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::avro::{counted, records};
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::store::Store;

const STRING: &str = r#""string""#;

/// A job with one log for each schema header. Every log holds the same lines.
fn job_with(store: Store, headers: impl FnOnce(&Job) -> Vec<(&'static str, String)>, lines: &[u8]) -> Job {
    let mut job = Job::plain(store);
    job.config.set("sinks.k1.serializer", "org.apache.flume.sink.hdfs.AvroEventSerializer$Builder");
    let headers = headers(&job);
    job.config.source("filegroups", (0..headers.len()).map(|n| format!("g{n} ")).collect::<String>());
    for (n, (name, value)) in headers.iter().enumerate() {
        let log = job.log(&format!("{n}.log"));
        // Start each log differently, or the source would take the logs for copies of one another.
        log.append([&joined([counted(format!("log #{n}"))]), lines].concat());
        job.config.remove("sources.r1.filegroups.f1").source(&format!("filegroups.g{n}"), log.path.display());
        job.config.source(&format!("headers.g{n}.flume.avro.schema.{name}"), value);
    }
    job
}

fn files(job: &Job) -> Vec<Vec<Value>> {
    let mut files: Vec<_> = job.table.published().iter().map(|file| records(&job.table.bytes(file))).collect();
    files.sort_by_key(|records| records[0].to_string());
    files
}

fn reasons(job: &Job) -> String {
    job.dead_letters().iter().map(|letter| format!("{}\n", letter["reason"].as_str().unwrap())).collect()
}

#[test]
fn each_schema_has_its_own_file_and_a_body_that_does_not_fit_is_a_dead_letter() {
    let wrapped = r#"{"type": "record", "name": "R", "fields": [{"name": "text", "type": "string"}]}"#;
    let headers = |job: &Job| {
        fs::write(job.path("r.avsc"), wrapped).unwrap();
        let url = format!("file://{}", job.path("r.avsc").display());
        vec![("literal", STRING.to_owned()), ("url", url), ("literal", "{".to_owned()), ("hash", "0".to_owned())]
    };
    let job = job_with(Store::Local, headers, b"plain text\n\x04ok\n");
    job.drain();

    assert_eq!(files(&job), [[json!("log #0"), json!("ok")], [json!({"text": "log #1"}), json!({"text": "ok"})]]);
    let count = |part| reasons(&job).matches(part).count();
    assert_eq!(["not one datum", "is not a schema", "serializer.schemaURL"].map(count), [2, 3, 3]);
}

#[test]
fn an_event_makes_the_sink_fetch_only_what_the_operator_allows() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (site, (asked, requests)) = (format!("http://{}", server.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap().to_owned();
            let status = if path.ends_with("moved") { "302 Found\r\nLocation: /private" } else { "200 OK" };
            asked.send(path).unwrap();
            write!(client, "HTTP/1.1 {status}\r\nContent-Length: 8\r\nConnection: close\r\n\r\n{STRING}").unwrap();
        }
    });
    let paths = ["/avro/1", "/private", "/avro/../private", "/avro/moved"];
    let mut job = job_with(Store::Local, |_| paths.map(|path| ("url", format!("{site}{path}"))).into(), b"");
    job.config.set("sinks.k1.serializer.allowedSchemaURLs", format!("{site}/avro/"));
    job.drain();

    assert_eq!(files(&job), [[json!("log #0")]]);
    assert_eq!(job.dead_letters().len(), 3);
    assert_mentions(&reasons(&job), &["a1.sinks.k1.serializer.allowedSchemaURLs", "no schema to be had"]);
    let mut asked: Vec<_> = requests.try_iter().collect();
    asked.sort();
    assert_eq!(asked, ["/avro/1", "/avro/moved"]);
}

#[test]
fn a_missing_schema_url_holds_events_back_and_refuses_none() {
    let mut job = job_with(Store::Local, |_| vec![("hash", "0".to_owned())], b"");
    let schema = job.path("later.json");
    job.config.set("sinks.k1.serializer.schemaURL", schema.display());
    job.run(&["check"]).expect_code(0);
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(1).output(), &["later.json", "schemaURL"]);
    let mut agent = job.spawn();
    agent.wait_for_log("later.json");
    fs::write(schema, STRING).unwrap();
    agent.wait_until("an open file", || !job.table.open().is_empty());
    agent.stop();
    assert_eq!((files(&job), reasons(&job)), (vec![vec![json!("log #0")]], String::new()));
}

#[test]
#[ignore = "needs Java"]
fn a_schema_is_read_from_the_sinks_cluster() {
    // Another agent writes the schema to HDFS, as the only line of a file.
    let mut writer = Job::plain(Store::hdfs());
    writer.config.sink("fileSuffix", ".avsc");
    writer.log("a.log").append(joined([STRING]));
    writer.drain();
    let schema = writer.table.path(&writer.table.published()[0]);

    let job = job_with(Store::hdfs(), |_| vec![("url", schema.clone()), ("url", format!("{schema}.gone.avsc"))], b"");
    job.drain();
    assert_eq!(files(&job), [[json!("log #0")]]);
    assert_mentions(&reasons(&job), &["no schema to be had"]);
}
