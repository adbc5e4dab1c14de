//! A metastore that asks for Kerberos, with each of SASL's protections.

use std::fs;

use super::*;
use crate::support::process::{Exit, Process};

const PRINCIPAL: &str = "hive/_HOST@WEIR.TEST";

fn run(metastore: &Metastore, job: &Job, args: &[&str]) -> Exit {
    Process::spawn(metastore.in_realm(&mut job.command(args))).wait()
}

fn secured(metastore: &Metastore) -> (Job, HiveTable<'_>) {
    let mut job = typed_by_key("n INT");
    let table = metastore.table_for(&mut job);
    job.config.set("sinks.k1.hive.metastore", format!("thrift://localhost:{}", metastore.port));
    job.config.set("sinks.k1.hive.kerberosPrincipal", PRINCIPAL);
    job.config.sink("kerberosPrincipal", "weir").sink("kerberosKeytab", metastore.add_principal("weir").display());
    (job, table)
}

#[test]
#[ignore = "needs Java"]
fn signed_and_encrypted_calls_work_at_any_size() {
    for (release, protection) in [("3.1.3", "auth-int"), ("4.0.1", "auth-conf")] {
        let metastore = Metastore::start(release, Some(protection));
        let (mut job, table) = secured(&metastore);
        // A call that adds these partitions is larger than the 64 KiB that Java's SASL offers to take.
        job.declare_columns(&String::from_iter((0..100).map(|number| format!("column{number} INT,"))));
        let keys = Vec::from_iter((10..60).map(|number| number.to_string()));
        append(&job, &Vec::from_iter(keys.iter().map(String::as_str)));
        run(&metastore, &job, &["run", "--drain"]).expect_code(0);
        assert_eq!(table.values(), keys, "{protection}");
    }
}

#[test]
#[ignore = "needs Java"]
fn hive_site_and_the_ticket_cache_are_enough_and_each_mistake_is_explained() {
    let metastore = Metastore::start("3.1.3", Some("auth"));
    let (mut job, table) = secured(&metastore);
    let complaint = |job: &Job| run(&metastore, job, &["check", "--connect"]).expect_code(1).stdout;
    metastore.add_principal("other/localhost");
    for (principal, message) in [
        ("none", "asks for Kerberos"),
        ("nobody/_HOST", "not found in Kerberos database"),
        ("other/_HOST", "it refuses the Kerberos ticket"),
    ] {
        job.config.set("sinks.k1.hive.kerberosPrincipal", principal);
        assert_mentions(&complaint(&job), &[message, "hive.kerberosPrincipal"]);
    }

    let keytab = job.config.get("sinks.k1.hdfs.kerberosKeytab").unwrap().to_owned();
    job.config.remove("sinks.k1.hive.kerberosPrincipal").remove("sinks.k1.hdfs.kerberos");
    let site = [("sasl.enabled", "true"), ("kerberos.principal", PRINCIPAL)]
        .map(|(name, value)| format!("<property><name>hive.metastore.{name}</name><value>{value}</value></property>"));
    fs::write(job.path("hadoop/hive-site.xml"), format!("<configuration>{}</configuration>", site.concat())).unwrap();
    assert_mentions(&complaint(&job), &["cannot get a Kerberos ticket for hive/localhost@WEIR.TEST", "kinit"]);
    metastore.krb5(&["kinit", "-kt", &keytab, "weir"]);
    append(&job, &["a"]);
    run(&metastore, &job, &["run", "--drain"]).expect_code(0);
    assert_eq!(table.values(), ["a"]);

    job.config.set("sinks.k1.hive.metastore", format!("localhost:{}", Metastore::shared().port));
    job.config.set("sinks.k1.hive.timeout", "2s");
    assert_mentions(&complaint(&job), &["it does not take up Kerberos", "hive.kerberosPrincipal = none"]);
}
