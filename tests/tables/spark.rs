//! Spark SQL queries tables on HDFS, with Hive's metastore and readers, using the statements that Weir prints.

use std::process::Command;

use super::*;
use crate::support::checkout;
use crate::support::kafka::Kafka;
use crate::support::process::Process;

const VALUES: [&str; 12] = [
    "a/b",
    "100%",
    "%2F",
    "12:30",
    "Mate 40 ",
    "石嘴山",
    "../_x",
    "k=v,w#?",
    "*[a]{b}^",
    "x'); DROP TABLE t; --",
    "${env:HOME}\\n\"`",
    "1\n\t2",
];

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

#[test]
#[ignore = "needs Java"]
fn spark_counts_each_day_and_gets_every_value_back() {
    let topic = Kafka::shared().topic(2);
    let (days, numbers) = (Job::reading(&topic, Store::hdfs()), topic.add(5000));
    days.drain();
    let keys = filed_by_key(Store::hdfs(), "k=%{key}", &VALUES);
    let sql = |job: &Job, table| job.run(&["partitions", "--sql", table]).expect_code(0).stdout;
    let declaration = "CREATE EXTERNAL TABLE start_log (line STRING) PARTITIONED BY (dt STRING) STORED AS SEQUENCEFILE";
    let query = "SELECT dt, count(*), count(CASE WHEN line LIKE '%九江%' THEN 1 END) FROM start_log \
                 GROUP BY dt ORDER BY dt;\n";
    let script = [
        &format!("{declaration} LOCATION '{}';\n", days.table.root),
        &sql(&days, "start_log"),
        &sql(&days, "start_log"),
        query,
        &format!("CREATE EXTERNAL TABLE t (line STRING) PARTITIONED BY (k STRING) LOCATION '{}';\n", keys.table.root),
        &sql(&keys, "default.t"),
        "SELECT hex(k), hex(get_json_object(line, '$.key')) FROM t ORDER BY 1;\n",
    ];
    fs::write(days.path("script.sql"), script.concat()).unwrap();

    let mut spark = Command::new(checkout("scripts/cluster"));
    spark.arg("spark-sql").arg(days.path("spark")).arg("-f").arg(days.path("script.sql"));
    spark.env("HADOOP_CONF_DIR", days.path("hadoop")).env("HADOOP_USER_NAME", "weir");
    let answer = Process::spawn(&mut spark).wait().expect_code(0).stdout;

    let mut expected = Vec::new();
    for (partition, events) in generated(numbers.clone()) {
        let bodies = numbers.clone().map(line).filter(|line| line.partition == partition);
        let in_one_area = bodies.filter(|line| String::from_utf8_lossy(&line.body).contains("九江")).count();
        expected.push(format!("{}\t{events}\t{in_one_area}", partition.strip_prefix("dt=").unwrap()));
    }
    let mut values = VALUES.map(|value| format!("{0}\t{0}", hex(value)));
    values.sort();
    assert_eq!(Vec::from_iter(answer.lines()), [&expected[..], &values].concat());
}
