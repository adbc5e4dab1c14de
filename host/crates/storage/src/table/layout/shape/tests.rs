use proptest::prelude::*;

use super::*;
use crate::table::layout::clock::Clock;

fn shape_with(text: &str, zone: Zone, extension: &str, prefix: &str, suffix: &str) -> Shape {
    Shape::new(&Template::parse(text).unwrap(), zone, extension, InUse { prefix: prefix.into(), suffix: suffix.into() })
}

fn shape(text: &str) -> Shape {
    shape_with(text, Zone::UTC, "", "", ".tmp")
}

#[test]
fn only_folders_that_the_path_could_make_are_partitions() {
    for (template, partitions, parents, others) in [
        ("dt=%Y-%m-%d/f", &["dt=2020-07-21", "dt=unknow"][..], &[""][..], &["day=1", "dt=1/x", "_weir"][..]),
        ("start-%Y%m%d/%H/f", &["start-20200721/05"], &["", "start-20200721"], &["event-20200721", "start-x"]),
        ("%{a}/%{b}/f", &["", "x", "x/y"], &[], &["x/y/z", "_weir", "x/.staging"]),
        ("%D/_x/f", &["07/21/20/_x"], &["07/21"], &["07/21/20/_y"]),
        ("(%%D+[/f", &["(%D+["], &[""], &["(D"]),
        ("f-%Y", &[""], &[], &["2020"]),
    ] {
        let shape = shape(template);
        let verdict = |folder: &&str| (shape.is_partition(folder), shape.leads_to_partitions(folder));
        for (folders, expected) in [(partitions, (true, true)), (parents, (false, true)), (others, (false, false))] {
            folders.iter().for_each(|folder| assert_eq!(verdict(folder), expected, "{folder:?} of {template}"));
        }
    }
}

#[test]
fn open_files_are_told_from_closed_ones() {
    for (extension, prefix, suffix, open, others) in [
        ("", "_", ".tmp", &["_log.1595312507640.tmp", "log.1595312507640.tmp"][..], &["log.1595312507640"][..]),
        ("", "_", "", &["_log.1595312507640"], &["_SUCCESS", "log.1595312507640"]),
        ("", ".", "", &[".log.1595312507640"], &[".log.1595312507640.crc"]),
        ("", "l", "", &["llog.1595312507640"], &["log.1595312507640"]),
        (".tmp", "", ".tmp", &["log.1595312507640.tmp.tmp"], &["log.1595312507640.tmp"]),
        (".gz", "", "", &["x._COPYING_"], &["log.1595312507640.gz"]),
    ] {
        let shape = shape_with("log", Zone::UTC, extension, prefix, suffix);
        open.iter().for_each(|name| assert!(shape.is_in_use(name), "{name}"));
        others.iter().for_each(|name| assert!(!shape.is_in_use(name), "{name}"));
    }
}

#[test]
fn a_path_gives_its_headers_and_the_start_of_its_period() {
    let shape = shape_with("dt=%Y%m%d/app=%{app}/%{host}-log", Zone::named("GMT+8").unwrap(), "", "", "");
    let values = shape.values("dt=20200721/app=a%2Fb 100%/web-1.a-log.1595312507640.gz");
    assert_eq!(values.headers, [("app".into(), "a/b 100%".into()), ("host".into(), "web-1.a".into())]);
    assert_eq!(values.time, Some(1_595_260_800_000));
    assert_eq!(shape.values("dt=unknow/app=a/000000_0"), PathValues::default());
    assert_eq!(shape.columns(), [(Some("dt"), true), (Some("app"), true)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..weir_core::seeded::config() })]

    #[test]
    fn what_a_path_gives_leads_back_to_it(
        time in prop::sample::select(&["%Y%m%d/%H%M", "%D", "%Y/%j", "%y-%B-%e %l%p", "%c %z", "%s", "%t", "%m", "%Y/%b"][..]),
        zone in prop::sample::select(&["America/New_York", "America/Sao_Paulo", "Asia/Kolkata"][..]),
        near in prop::sample::select(&[1_636_264_800_000_i64, 1_615_705_200_000, 1_541_300_400_000][..]),
        shift in -9_000_000..9_000_000_i64,
        values in ["[_.a/%:= 九2F]{1,8}", "\\PC{0,8}"],
    ) {
        let (text, zone) = (format!("{time}/%{{a}}/b=%{{b}}/f"), Zone::named(zone).unwrap());
        let (template, clock) = (Template::parse(&text).unwrap(), Clock { zone, rounding: None });
        let expand = |millis| template.expand(&[values[0].as_bytes(), values[1].as_bytes()], clock.moment(millis));
        let (path, shape) = (expand(near + shift), shape_with(&text, zone, "", "", ""));
        let found = shape.values(&format!("{path}.1595312507640"));
        prop_assert!(shape.is_partition(path.strip_suffix("/f").unwrap()));
        prop_assert_eq!(Vec::from_iter(found.headers.into_iter().map(|(_, value)| value)), values.to_vec());
        prop_assert_eq!(expand(found.time.unwrap()), path);
        prop_assert!(found.time.unwrap() <= near + shift);
    }

    #[test]
    fn no_template_or_path_causes_a_panic(
        text in "(%[YjsDcz%q]|%\\{a\\}|[/=.(\\\\é #-]){0,8}", path in "[0-9]{0,20}[-/%=é.a0-9]{0,12}",
    ) {
        let shape = shape(&text);
        prop_assert!(!shape.is_partition(&path) || shape.leads_to_partitions(&path));
        shape.values(&path);
    }
}
