//! Creating the Hive table, and leaving alone a table that does not fit.

use std::fs;

use super::*;

#[test]
#[ignore = "needs Java"]
fn a_table_is_created_and_it_and_its_partitions_gain_columns_and_width() {
    let (job, table) = create_fill_and_evolve(Metastore::shared());
    assert_eq!(readers(&job), ["current"; 4]);

    // This is the way that the message offers to a struct's new field.
    table.drop_with_data();
    job.drain();
    assert_eq!(table.columns(), "n bigint, s struct<a:string,b:int>, extra string, more boolean");
    assert_eq!(table.values(), ["a", "b/c%", "d"]);
}

#[test]
#[ignore = "needs Java"]
fn a_table_exists_before_its_first_event_and_comes_back_whole_after_it_is_dropped() {
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    // The metastore is named by the file that Hive's own clients read.
    job.config.remove("sinks.k1.hive.metastore");
    fs::copy(Metastore::shared().site(), job.path("hadoop/hive-site.xml")).unwrap();
    let mut agent = job.start();
    agent.wait_until("the table", || table.columns() == "line string");
    append(&job, &["a"]);
    agent.wait_until("the partition", || table.values() == ["a"] && job.table.published().len() == 1);

    table.drop_with_data();
    append(&job, &["b"]);
    agent.wait_until("both partitions", || table.values() == ["a", "b"]);
    assert!(agent.stop().logged_at("ERROR").is_empty());
    assert_eq!(job.table.events().len(), 2);
}

#[test]
#[ignore = "needs Java"]
fn a_dropped_table_comes_back_with_a_partition_whose_only_file_is_open() {
    let mut job = by_key();
    job.partition_by("dt=%Y%m%d/k=%{k}");
    job.config.sink("useLocalTimeStamp", true).sink("idleTimeout", 3600);
    let table = Metastore::shared().table_for(&mut job);
    let mut agent = job.start();
    append(&job, &["a"]);
    agent.wait_until("the partition", || table.values().len() == 1);

    table.drop_with_data();
    append(&job, &["b"]);
    agent.wait_until("both partitions", || table.values().len() == 2);
    assert!(job.table.published().is_empty());
}

#[test]
#[ignore = "needs Java"]
fn a_table_that_does_not_fit_is_reported_and_never_changed() {
    let mut first = typed_by_key("n INT");
    let table = Metastore::shared().table_for(&mut first);
    deliver(&first, &[r#"{"k":"a"}"#]);
    let before = (table.describe(), table.partitions());
    fs::remove_dir_all(&first.table.root).unwrap();

    let path = first.table.path("k=%{k}");
    for (columns, key, value, message) in [
        ("n INT, new INT", "hdfs.path", &*format!("{}2/k=%{{k}}", first.table.root), "its location is file:"),
        ("n INT, new INT", "hdfs.fileType", "DataStream", "MapredParquetInputFormat, and the sink writes Text files"),
        ("n INT, new INT", "hive.partitionColumns", "day", "partitioned by (k), and the sink's folders by (day)"),
        ("n STRING, new INT", "hdfs.path", &path, "its column n is int, and the sink writes string"),
        ("n INT, new INT", "hive.database", "none", "the metastore has no database none"),
    ] {
        let mut job = typed_by_key(columns);
        table.give_to(&mut job);
        job.config.sink("path", &path).set(&format!("sinks.k1.{key}"), value);
        assert_mentions(&job.run(&["check", "--connect"]).expect_code(1).stdout, &[message]);
        assert_mentions(&deliver(&job, &[r#"{"k":"b"}"#]), &[message]);
        assert_eq!(Store::Local.list(&job.config.get("sinks.k1.hdfs.path").unwrap().replace("%{k}", "b")).len(), 1);
        fs::remove_dir_all(&first.table.root).ok();
        assert_eq!((table.describe(), table.partitions()), before);
    }
}

#[test]
fn a_mistake_in_the_keys_is_explained() {
    for (key, value, message) in [
        ("hive.metastore", "jdbc:hive2://127.0.0.1:10000", "is not a metastore's URI"),
        ("hive.table", "start-log", "cannot name a table"),
        ("hive.kerberosPrincipal", "weir@EXAMPLE.COM", "is not the principal of a service"),
        ("hive.partitionColumns", "a, b", "need one name each"),
        ("hdfs.path", "/table/%Y/%m", "as in a1.sinks.k1.hive.partitionColumns = column1, column2"),
        ("hive.timeout", "0s", "hive.timeout"),
    ] {
        let mut job = by_key();
        job.config.set("sinks.k1.hive.metastore", "thrift://127.0.0.1:1").set("sinks.k1.hive.table", "t");
        job.config.set(&format!("sinks.k1.{key}"), value);
        assert_mentions(&job.run(&["check"]).expect_code(1).output(), &[message]);
    }
    let mut job = typed_by_key("n INT");
    job.config.set("sinks.k1.hive.metastore", "thrift://127.0.0.1:1");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["add the line a1.sinks.k1.hive.table"]);
    job.config.set("sinks.k1.hive.table", "t").set("sinks.k1.hive.partitionColumns", "N");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["n is both a column and a partition's column"]);
}
