//! The metastores of Hive 1.1, 3.1 and 4.0, and Hive 1.1's own reader.

use super::*;

#[test]
#[ignore = "needs Java"]
fn hive_3_and_4_get_tables_columns_and_partitions() {
    for release in ["3.1.3", "4.0.1"] {
        let metastore = Metastore::start(release, None);
        let (job, table) = create_fill_and_evolve(&metastore);
        table.drop_with_data();
        assert_eq!(readers(&job), ["current"; 4], "{release}");
    }
}

#[test]
#[ignore = "needs Java"]
fn hive_1_gets_them_too_and_reads_every_type_that_it_has() {
    let metastore = Metastore::start("1.1.0", None);
    let (job, evolved) = create_fill_and_evolve(&metastore);
    assert_eq!(readers(&job), ["hive-1"; 4]);
    job.run(&["compact", "--to", "parquet"]).expect_code(0);

    let (edges, table) = spark::edges(&metastore, "hive-1");
    assert_eq!(readers(&edges), ["hive-1"]);
    let of_edges = format!("SELECT {} FROM {}", spark::EDGE_VALUES, table.name);
    let rows = metastore.hive(&format!("{of_edges}\nSELECT k, n, s, `more` FROM {}\n", evolved.name));
    // Hive 1 has the Julian calendar before 15 October 1582, so it prints two of the instants with other dates.
    assert_eq!(rows[..6], Vec::from_iter(include_str!("edges-in-hive-1.txt").lines()));
    let (old, new) = ("a\t1\t{\"a\":\"x\",\"b\":null}\tNULL", "a\t2\t{\"a\":null,\"b\":3}\ttrue");
    assert_eq!(rows[6..], [old, new, "b/c%\tNULL\tNULL\tNULL", "d\tNULL\tNULL\tNULL"]);

    let mut dated = typed_by_key("day DATE");
    metastore.table_for(&mut dated);
    assert_mentions(&dated.run(&["check", "--connect"]).output(), &["Hive 1.1 reads no DATE", "the column day"]);
    assert_mentions(&deliver(&dated, &["{}"]), &["Hive 1.1 reads no DATE"]);
    assert_eq!(readers(&dated), ["hive-1"]);
}
