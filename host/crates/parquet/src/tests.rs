#![allow(clippy::unwrap_used, reason = "only tests are here")]

use std::io::Write;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use weir_core::config::{Value as _, Zone};
use weir_core::event::Batch;

use crate::file::{Codec, FileSpec, Reader, Readers, SizeEstimate, Writer};
use crate::fill::{Filler, Mapping, Restorer, Source, TimeFormat, TimeRules};
use crate::infer::Inference;
use crate::row::{to_json_columns, upgrade};
use crate::schema::{Field, Schema, Type};

fn usual() -> Mapping {
    Mapping::usual(TimeRules { zone: Zone::named("Asia/Shanghai").unwrap(), format: TimeFormat::Auto })
}

fn with_source(name: &str, source: &str) -> Mapping {
    Mapping { sources: vec![(name.to_owned(), Source::parse(source).unwrap())], ..usual() }
}

fn fill(columns: &str, mapping: &Mapping, line: impl AsRef<[u8]>) -> (Schema, Result<Vec<u8>, String>) {
    let schema = mapping.complete(&columns.parse().unwrap()).unwrap();
    let (mut batch, mut result) = (Batch::from_stream(String::new(), [line].into_iter().collect(), &[0]), None);
    batch.header_mut("offset").set(0, "17");
    batch.header_mut("day").set(0, "unknown");
    Filler::new(&schema, mapping).fill(&batch, |row| result = Some(row.map(<[u8]>::to_vec)));
    (schema, result.unwrap())
}

/// The row's values in the order of its columns.
fn row(columns: &str, mapping: &Mapping, line: impl AsRef<[u8]>) -> Result<Value, String> {
    let (schema, row) = fill(columns, mapping, line);
    Ok(to_json_columns(&row?, &schema).unwrap().into_iter().map(|(_, value)| value).collect())
}

fn value(r#type: &str, text: &str) -> Result<Value, String> {
    row(&format!("v {type}"), &usual(), format!(r#"{{"v":{text}}}"#))
}

#[test]
fn a_value_that_its_type_holds_is_stored_exactly() {
    let nines = "9".repeat(38);
    for (r#type, text, expected) in [
        ("BOOLEAN", "true", json!(true)),
        ("BOOLEAN", r#""FALSE""#, json!(false)),
        ("BOOLEAN", "1", json!(true)),
        ("TINYINT", "-128", json!(-128)),
        ("SMALLINT", "32767", json!(32767)),
        ("INT", r#""-2147483648""#, json!(i32::MIN)),
        ("INT", "1.0", json!(1)),
        ("INT", "12e3", json!(12000)),
        ("INT", "0e99999999999999999999", json!(0)),
        ("BIGINT", "9223372036854775807", json!(i64::MAX)),
        ("BIGINT", "-9223372036854775808", json!(i64::MIN)),
        ("FLOAT", "0.1", json!(0.1)),
        ("FLOAT", "3.4028235e38", json!(3.4028235e38)),
        ("DOUBLE", "5e-324", json!(5e-324)),
        ("DOUBLE", "0.10000000000000001", json!(0.1)),
        ("DOUBLE", "123456789012345680000", json!(1.2345678901234568e20)),
        ("DOUBLE", "NaN", json!("NaN")),
        ("DOUBLE", r#""-Infinity""#, json!("-Infinity")),
        ("DECIMAL(5,2)", "-999.990", json!("-999.99")),
        ("DECIMAL(2,2)", "5e-2", json!("0.05")),
        ("DECIMAL(38,0)", &format!("-{nines}"), json!(format!("-{nines}"))),
        ("STRING", r#""\ud83d\ude00\n""#, json!("😀\n")),
        ("STRING", "1.50", json!("1.50")),
        ("STRING", r#"{"a": [1]}"#, json!(r#"{"a": [1]}"#)),
        ("STRING", r#""null""#, json!("null")),
        ("VARCHAR(2)", r#""九江""#, json!("九江")),
        ("BINARY", r#""/wA=""#, json!("/wA=")),
        ("DATE", r#""0001-01-01""#, json!("0001-01-01")),
        ("DATE", r#""9999/12/31""#, json!("9999-12-31")),
        ("TIMESTAMP", "1595312507", json!("2020-07-21T06:21:47Z")),
        ("TIMESTAMP", "1595312507640", json!("2020-07-21T06:21:47.640Z")),
        ("TIMESTAMP", r#""1595312507640123""#, json!("2020-07-21T06:21:47.640123Z")),
        ("TIMESTAMP", "1595312507.640123", json!("2020-07-21T06:21:47.640123Z")),
        ("TIMESTAMP", "4102444800000", json!("2100-01-01T00:00:00Z")),
        ("TIMESTAMP", r#""2020-07-21 14:21:47,6401""#, json!("2020-07-21T06:21:47.640100Z")),
        ("TIMESTAMP", r#""2020-07-21 14:21:47 +0800 CST m=+10.000123""#, json!("2020-07-21T06:21:47Z")),
        ("TIMESTAMP", r#""1969-12-31T23:59:59.999999Z""#, json!("1969-12-31T23:59:59.999999Z")),
        ("TIMESTAMP", r#""9999-12-31T23:59:59.999999000Z""#, json!("9999-12-31T23:59:59.999999Z")),
        ("TIMESTAMP", r#""21/Jul/2020:14:21:47 +0800""#, json!("2020-07-21T06:21:47Z")),
        ("ARRAY<ARRAY<INT>>", "[[], null, [1, null]]", json!([[], null, [1, null]])),
        ("MAP<INT, STRUCT<a: INT>>", r#"{"1": {}, "2": null}"#, json!({"1": {"a": null}, "2": null})),
    ] {
        assert_eq!(value(r#type, text), Ok(json!([expected, null])), "{text} as {type}");
    }
}

#[test]
fn a_value_that_would_change_is_refused_or_with_keep_goes_to_extra() {
    for (r#type, text, reason) in [
        ("INT", "1.9", "has a fraction"),
        ("INT", "2147483648", "range"),
        ("TINYINT", "-129", "range"),
        ("BIGINT", "1e400", "range"),
        ("INT", r#""007""#, "not a number"),
        ("INT", r#""""#, "not a number"),
        ("INT", "true", "not a number"),
        ("FLOAT", "1e39", "range"),
        ("FLOAT", "16777217", "more digits"),
        ("DOUBLE", "9007199254740993", "more digits"),
        ("DOUBLE", "1e-400", "range"),
        ("DOUBLE", r#""inf""#, "not a number"),
        ("DECIMAL(5,2)", "1.005", "more decimal places"),
        ("DECIMAL(5,2)", "1000", "range"),
        ("DECIMAL(38,0)", "1e38", "range"),
        ("BOOLEAN", "2", "neither"),
        ("CHAR(2)", r#""abc""#, "too long"),
        ("BINARY", r#""a b""#, "base64"),
        ("TIMESTAMP", "0", "not a recent time"),
        ("TIMESTAMP", "9024030915", "not a recent time"),
        ("TIMESTAMP", r#""07/08/2020""#, "not a time"),
        ("TIMESTAMP", r#""0001-01-01 00:00:00""#, "outside the years"),
        ("DATE", r#""2021-02-29""#, "not a time"),
        ("ARRAY<INT>", "1", "not an array"),
        ("STRUCT<a: INT>", "[]", "not an object"),
        ("MAP<INT, INT>", r#"{"a":1}"#, "has a key"),
    ] {
        let refusal = value(r#type, text).unwrap_err();
        assert!(refusal.starts_with("the column v is ") && refusal.contains(reason), "{text} as {type}: {refusal}");
        let (keep, line) = (Mapping { keeps_mismatches: true, ..usual() }, format!(r#"{{"v":{text}}}"#));
        assert_eq!(row(&format!("v {type}"), &keep, &line), Ok(json!([null, line])));
    }
    let refusal = value("STRUCT<a: ARRAY<STRUCT<b: INT>>>", r#"{"a":[{"b":1},{"b":"x"}]}"#).unwrap_err();
    assert!(refusal.starts_with("the column v.a[].b is INT,"), "{refusal}");
}

#[test]
fn a_value_that_is_finer_than_its_type_is_also_kept_in_extra() {
    for (r#type, text, expected) in [
        ("TIMESTAMP", "1595312507640123456", json!("2020-07-21T06:21:47.640123Z")),
        ("TIMESTAMP", r#""2020-07-21T06:21:47.640123456Z""#, json!("2020-07-21T06:21:47.640123Z")),
        ("DATE", r#""2020-07-21T23:00:00Z""#, json!("2020-07-22")),
        ("FLOAT", "1.23456789012", json!(1.2345679)),
        ("STRING", r#""a\ud83d""#, json!("a\u{fffd}")),
    ] {
        assert_eq!(value(r#type, text), Ok(json!([expected, format!(r#"{{"v":{text}}}"#)])), "{type}");
    }
}

#[test]
fn extra_has_all_that_no_column_holds_in_the_shape_of_the_event() {
    let columns =
        "id INT, user_agent STRING, attr STRUCT<uid: STRING>, items ARRAY<STRUCT<n: INT>>, m MAP<STRING, INT>";
    for (line, extra) in [
        (r#"{"ID":1,"User-Agent":"x","attr":{},"items":[{"n":null}],"m":{}}"#, None),
        ("\u{feff} {\"id\":1}\r\n", None),
        (r#"12:00 "a" {main} - {"id":1}"#, Some(r#"{"_prefix":"12:00 \"a\" {main} - "}"#)),
        (r#"x {"_prefix":1,"extra":null}"#, Some(r#"{"__prefix":"x ","_prefix":1,"extra":null}"#)),
        (r#"{"attr": {"uid": "u", "new": [1, {}]}}"#, Some(r#"{"attr":{"new":[1, {}]}}"#)),
        (r#"{"items":[{"n":1},{"n":2,"x":3}]}"#, Some(r#"{"items":[null,{"x":3}]}"#)),
        (r#"{"id":1,"Id":2}"#, Some(r#"{"Id":2}"#)),
        (r#"{"id":1,"id":2,"m":{"a":1,"\u0061":2}}"#, Some(r#"{"id":1,"m":{"a":1}}"#)),
        ("p {id: 1, 'b': NaN,}", Some(r#"{"_prefix":"p ","b":"NaN"}"#)),
    ] {
        assert_eq!(row(columns, &usual(), line).unwrap()[5], json!(extra), "{line}");
    }
}

#[test]
fn a_column_can_be_filled_from_a_path_or_a_header() {
    let line = r#"{"a":[{"Uid":"u"},2],"b":1}"#;
    assert_eq!(row("b INT", &with_source("uid", "a[0].uid"), line), Ok(json!([1, "u", r#"{"a":[null,2]}"#])));
    assert_eq!(row("b INT", &with_source("b", "%{offset}"), line), Ok(json!([17, line])));
    assert_eq!(row("b INT", &with_source("c", "%{absent}"), r#"{"b":1}"#), Ok(json!([1, null, null])));
    let keep = Mapping { keeps_mismatches: true, ..with_source("d", "%{day}") };
    assert_eq!(row("d DATE", &keep, "{}"), Ok(json!([null, r#"{"_headers":{"day":"unknown"}}"#])));
}

#[test]
fn a_body_that_is_not_one_json_object_is_refused_or_with_keep_goes_to_extra_whole() {
    let keep = Mapping { keeps_mismatches: true, ..usual() };
    for line in ["", "plain", r#"{"a":1"#, r#"{"a":1}{"a":2}"#, "[1]", &format!("{{\"a\":{}", "[".repeat(100_000))] {
        assert!(row("a INT", &usual(), line).unwrap_err().starts_with("no column can be filled"), "{line:.20}");
        assert_eq!(row("a INT", &keep, line), Ok(json!([null, json!({"_line": line}).to_string()])));
    }
    assert!(row("a STRING", &usual(), b"{\"a\":\"\xff\"}").unwrap_err().contains("the field a is not UTF-8"));
    assert_eq!(row("a STRING", &keep, b"\xff{}"), Ok(json!([null, r#"{"_base64":"/3t9"}"#])));
}

#[test]
fn times_follow_the_format_where_they_can() {
    for (format, text, expected) in [
        ("dd.MM.yyyy HH:mm", r#""01.02.2020 08:00""#, "2020-02-01T00:00:00Z"),
        ("dd.MM.yyyy HH:mm", "1595312507", "2020-07-21T06:21:47Z"),
        ("yyyyMMddHHmmssSSSSSS", r#""20200721100000000456""#, "2020-07-21T02:00:00.000456Z"),
        ("yyyy-MM-dd HH:mm:ss:SSSSSS", r#""2020-07-21 10:00:00:202071""#, "2020-07-21T02:00:00.202071Z"),
        ("dd.MM.yyyy HH:mm:ss.SSS", r#""21.07.2020 10:00:00.202""#, "2020-07-21T02:00:00.202Z"),
        ("epoch-ms", "-315619200000", "1960-01-01T00:00:00Z"),
        ("epoch-ms", "1595312507", "2020-07-21T06:21:47Z"),
        ("epoch-s", "1595312507640", "2020-07-21T06:21:47.640Z"),
    ] {
        let mapping = Mapping::usual(TimeRules { format: TimeFormat::parse(format).unwrap(), ..usual().times });
        assert_eq!(row("t TIMESTAMP", &mapping, format!(r#"{{"t":{text}}}"#)), Ok(json!([expected, null])), "{format}");
    }
}

#[test]
fn a_row_becomes_its_event_again() {
    let mapping = Mapping { keeps_mismatches: true, ..with_source("d", "c.d") };
    for (line, restored) in [
        (r#"x {"a":{"@T":1595312507640,"u":[1]},"b":"é","c":{"d":7}}"#, None),
        (r#"x {"_line":"l","_prefix":"p"}"#, None),
        ("no JSON", None),
        (r#"{"t":1,"x":[1e999,"\ud83d"]}"#, Some("{\"t\":1,\"x\":[\"1e999\",\"\u{fffd}\"]}")),
    ] {
        let (schema, row) = fill("a STRUCT<_t: TIMESTAMP, absent: INT>, d INT", &mapping, line);
        let event = Restorer::new(&schema, &mapping, &["b, a.@T".to_owned()]).event(&row.unwrap()).unwrap();
        assert_eq!(String::from_utf8(event.body).unwrap(), restored.unwrap_or(line));
    }
}

#[test]
fn a_value_that_a_second_column_holds_is_no_cause_for_refusal() {
    let (columns, mapping) = ("n BIGINT, m INT, wide DOUBLE", with_source("wide", "n"));
    assert_eq!(row(columns, &mapping, r#"{"n":1.9,"m":1}"#), Ok(json!([null, 1, 1.9, null])));
    assert!(row(columns, &mapping, r#"{"n":1.9,"m":1.9}"#).is_err() && row(columns, &mapping, r#"{"n":"x"}"#).is_err());
}

#[test]
fn a_row_cannot_be_far_larger_than_its_event() {
    let wide = format!("ARRAY<STRUCT<{}>>", String::from_iter((0..900).map(|it| format!("f{it}: INT,"))));
    for (r#type, item, count) in [(&*wide, "{}", 1000), (&wide, "null", 1000), ("ARRAY<INT>", "1", 1_100_000)] {
        assert!(value(r#type, &format!("[{}]", vec![item; count].join(","))).unwrap_err().contains("too many items"));
    }
    assert!(value(&wide, "[{},{},{}]").is_ok());
}

#[test]
fn a_column_list_is_read_as_people_write_it() {
    let clean: Schema =
        "id BIGINT, a STRUCT<time: TIMESTAMP, n: DECIMAL(10,0)>, m MAP<STRING, DOUBLE>".parse().unwrap();
    for text in [
        "-- ids\r\nid bigint COMMENT 'it\\'s, (an) id',\r\n\r\na struct<`time`:timestamp,n decimal>,\r\nm map<string,double>,\r\n",
        "(`id` long, a STRUCT < time : TIMESTAMP , n : NUMERIC(10) >, m MAP<STRING,DOUBLE PRECISION>);",
        &format!("create external table if not exists db.t (\n{}\n) partitioned by (dt string);", clean.to_sql()),
        &clean.to_string(),
    ] {
        assert_eq!(text.parse::<Schema>().unwrap(), clean, "{text}");
    }
    assert_eq!(clean.columns[1].r#type.for_metastore(), "struct<time:timestamp,n:decimal(10,0)>");
    for (text, line, cause) in [
        ("", 1, "a column's name is missing"),
        ("a INT\nb INT", 2, "a comma is expected"),
        ("a INT,\nb STRNG", 2, "did you mean STRING?"),
        ("a INT,\nA STRING", 2, "used twice"),
        ("a STRUCT<b: INT\n", 1, "a comma or `>` is missing"),
        ("a DECIMAL(5,6)", 1, "from 0 to 5"),
        ("a MAP<ARRAY<INT>, INT>", 1, "keys cannot be nested"),
        ("user-agent STRING", 1, "user_agent"),
        ("a INT NOT NULL", 1, "does not enforce"),
        (&format!("a {}", "ARRAY<".repeat(100_000)), 1, "nest over 32"),
        (&String::from_iter((0..3000).map(|it| format!("c{it} INT,"))), 1, "over 2000"),
    ] {
        let error = text.parse::<Schema>().unwrap_err();
        assert!(error.line == line && error.to_string().contains(cause), "{text:.40}: {error}");
    }
}

#[test]
fn a_schema_may_only_gain_columns_and_widen_numbers() {
    let schema = |text: &str| text.parse::<Schema>().unwrap();
    let columns = "a INT, s ARRAY<STRUCT<f: FLOAT, d: DECIMAL(4,1)>>";
    let (old, row) = fill(columns, &usual(), r#"{"a":-7,"s":[{"f":0.5,"d":1.5}],"z":1}"#);
    let new =
        old.evolve(&schema("n INT, S ARRAY<STRUCT<g: DATE, d: DECIMAL(6,2), f: DOUBLE>>, A DOUBLE, extra STRING"));
    let (new, mut upgraded) = (new.unwrap(), Vec::new());
    assert_eq!(new, schema("a DOUBLE, s ARRAY<STRUCT<f: DOUBLE, d: DECIMAL(6,2), g: DATE>>, extra STRING, n INT"));
    upgrade(&row.unwrap(), &old, &new, &mut upgraded).unwrap();
    let values = Value::from_iter(to_json_columns(&upgraded, &new).unwrap().into_iter().map(|it| it.1));
    assert_eq!(values, json!([-7.0, [{"f": 0.5, "d": "1.50", "g": null}], r#"{"z":1}"#, null]));

    for (old, new, cause) in [
        ("a BIGINT", "a INT", "a would change from BIGINT to INT"),
        ("a BIGINT", "a DOUBLE", "from BIGINT to DOUBLE"),
        ("a BIGINT", "a DECIMAL(20,2)", "to DECIMAL(20,2)"),
        ("a INT", "a STRING", "from INT to STRING"),
        ("a DECIMAL(4,1)", "a DECIMAL(4,2)", "to DECIMAL(4,2)"),
        ("a STRUCT<b: INT, c: INT>", "a STRUCT<b: INT>", "a.c is missing"),
    ] {
        assert!(schema(old).evolve(&schema(new)).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn inference_gives_each_field_the_first_type_that_all_its_values_fit() {
    let mut inference = Inference::new(&usual().times);
    for line in [
        r#"x {"id":1595312507,"eventTime":1595312507640,"n":1,"big":1,"User-Agent":"a","zip":"10115","day":"2020-07-21"}"#,
        r#"{"n":1.5,"big":18446744073709551615,"ok":true,"when":"2020-07-21T06:21:47Z","mixed":1,"none":null}"#,
        r#"{"mixed":{},"tags":[],"by":{"17":1},"items":[{"a":1},{"b":"x"}],"时间":"-","rt":12}"#,
    ] {
        inference.add(line.as_bytes()).unwrap();
    }
    let expected = "id BIGINT, eventTime TIMESTAMP, n DOUBLE, big DECIMAL(38,0), User_Agent STRING, zip STRING, day DATE, \
        ok BOOLEAN, when TIMESTAMP, mixed STRING, none STRING, tags ARRAY<STRING>, by MAP<STRING, STRING>, \
        items ARRAY<STRUCT<a: BIGINT, b: STRING>>, 时间 STRING, rt BIGINT";
    assert_eq!(inference.schema(), expected.parse().ok());
}

const EDGES: [(&str, &[&str]); 13] = [
    ("BOOLEAN", &["true", "false"]),
    ("TINYINT", &["-128", "127"]),
    ("INT", &["-2147483648", "0"]),
    ("BIGINT", &["-9223372036854775808", "9223372036854775807"]),
    ("FLOAT", &["-0.0", "1e-45", r#""NaN""#]),
    ("DOUBLE", &["1.7976931348623157e308", "-0.1"]),
    ("DECIMAL(2,1)", &["-9.9", "9.9"]),
    ("DECIMAL(7,0)", &["-9999999", "9999999"]),
    ("DECIMAL(38,0)", &["-99999999999999999999999999999999999999", "99999999999999999999999999999999999999"]),
    ("STRING", &[r#""""#, r#""九江\u0000""#]),
    ("BINARY", &[r#""""#, r#""/w==""#]),
    ("DATE", &[r#""0001-01-01""#, r#""9999-12-31""#]),
    ("TIMESTAMP", &[r#""0001-01-01T00:00:00Z""#, r#""1969-12-31T23:59:59.999999Z""#, "1595312507640"]),
];

fn any_type(random: &mut Rng, depth: u32) -> Type {
    match random.u32(..3 + 3 * depth) {
        0 => Type::Array(any_type(random, depth + 1).into()),
        1 => Type::Map(Type::String.into(), any_type(random, depth + 1).into()),
        2 => Type::Struct(any_fields(random, depth + 1)),
        _ => random.choice(EDGES).unwrap().0.parse().unwrap(),
    }
}

fn any_fields(random: &mut Rng, depth: u32) -> Vec<Field> {
    (0..random.usize(1..5)).map(|index| Field::new(&format!("F{index}"), any_type(random, depth))).collect()
}

fn any_value(random: &mut Rng, r#type: &Type) -> String {
    let (count, name) = (random.usize(..4), r#type.to_string());
    let join = |parts: &mut dyn Iterator<Item = String>| Vec::from_iter(parts).join(",");
    match r#type {
        _ if random.u8(..6) == 0 => "null".to_owned(),
        Type::Array(item) => format!("[{}]", join(&mut (0..count).map(|_| any_value(random, item)))),
        Type::Map(_, value) => {
            format!("{{{}}}", join(&mut (0..count).map(|key| format!(r#""k{key}":{}"#, any_value(random, value)))))
        }
        Type::Struct(fields) => any_object(random, fields),
        _ => random.choice(EDGES.iter().find(|it| it.0 == name).unwrap().1).unwrap().to_string(),
    }
}

fn any_object(random: &mut Rng, fields: &[Field]) -> String {
    let mut members =
        Vec::from_iter(fields.iter().map(|it| format!(r#""{}":{}"#, it.name, any_value(random, &it.r#type))));
    random.shuffle(&mut members);
    format!("{{{}}}", members.join(","))
}

fn read_all(bytes: &[u8]) -> std::io::Result<Vec<Vec<u8>>> {
    let (mut file, mut rows) = (tempfile::tempfile()?, Vec::new());
    file.write_all(bytes)?;
    let mut reader = Reader::open(file)?;
    while reader.read(|row| rows.push(row.to_vec()))? {}
    Ok(rows)
}

fn any_file(random: &mut Rng) -> (Vec<Vec<u8>>, Vec<u8>) {
    let declared = Schema { columns: any_fields(random, 0) };
    let lines = Vec::from_iter((0..random.usize(1..40)).map(|_| any_object(random, &declared.columns)));
    let rows = Vec::from_iter(lines.iter().map(|line| fill(&declared.to_string(), &usual(), line).1.unwrap()));
    let (schema, readers) = (usual().complete(&declared).unwrap(), random.choice([Readers::Current, Readers::Hive1]));
    let codec = random.choice([Codec::Zstd, Codec::Snappy, Codec::Gzip, Codec::None]).unwrap();
    let mut writer = Writer::new(&FileSpec { schema, readers: readers.unwrap(), codec }, Vec::new()).unwrap();
    assert_eq!(writer.write(&rows.concat().into()).unwrap(), rows.len() as u64);
    (rows, writer.finish().unwrap().0)
}

#[test]
fn any_rows_of_any_schema_are_read_back_from_parquet_as_they_were() {
    for seed in 0..150 {
        let (rows, file) = any_file(&mut Rng::with_seed(seed));
        assert_eq!(read_all(&file).unwrap(), rows, "seed {seed}");
    }
}

#[test]
fn a_damaged_file_never_causes_a_panic() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let (_, file) = any_file(random);
        assert!(read_all(&file[..random.usize(..file.len())]).is_err());
        for _ in 0..30 {
            let mut damaged = file.clone();
            damaged[random.usize(..file.len())] ^= 1 << random.u8(..8);
            read_all(&damaged).ok();
        }
    }
}

#[test]
fn every_sample_fits_the_schema_that_is_inferred_from_it() {
    for seed in 0..200 {
        let (random, mut inference) = (&mut Rng::with_seed(seed), Inference::new(&usual().times));
        let shapes = [any_fields(random, 0), any_fields(random, 0)];
        let lines = Vec::from_iter((0..8).map(|index| any_object(random, &shapes[index % 2])));
        lines.iter().for_each(|line| inference.add(line.as_bytes()).unwrap());
        let columns = inference.schema().unwrap().to_string();
        lines.iter().for_each(|line| assert_eq!(row(&columns, &usual(), line).err(), None, "{columns}\n{line}"));
    }
}

#[test]
fn the_estimate_of_a_files_size_is_near_its_size() {
    let (mut random, schema) = (Rng::with_seed(1), "id STRING, kind STRING".parse().unwrap());
    let spec = Arc::new(FileSpec { schema, readers: Readers::Current, codec: Codec::Zstd });
    let (mut estimate, mut writer) = (SizeEstimate::new(&spec, 200_000), Writer::new(&spec, Vec::new()).unwrap());
    let mut row_bytes = 0.0;
    while row_bytes / estimate.shrinking() < 200_000.0 {
        let row = format!("\x11{:016x}\x29{:040}", random.u64(..), random.u8(..4));
        estimate.add(row.as_bytes()).and_then(|()| writer.write(&row.clone().into())).unwrap();
        row_bytes += row.len() as f64;
    }
    assert!((170_000..230_000).contains(&writer.finish().unwrap().0.len()));
}
