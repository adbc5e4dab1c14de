//! Tests that learned layouts change no result. A finder that has seen earlier lines is compared with serde_json, and
//! with a new finder.

use fastrand::Rng;
use serde_json::Value;
use weir_parse::json::{Finder, JsonError, Path};

use crate::documents::{PATHS, POINTERS, SYNTAX_BYTES, damage, document, is_well_formed};

fn paths(text: &str) -> Vec<Path> {
    Path::parse_list(text).expect("valid paths")
}

/// Where the JSON starts, and each path's value.
type Findings<'a> = (usize, Vec<Option<&'a [u8]>>);

fn findings<'a>(finder: &mut Finder, line: &'a [u8]) -> Result<Findings<'a>, JsonError> {
    let json = finder.scan(line)?;
    Ok((json.start, (0..finder.paths()).map(|path| Some(&line[finder.get(path)?])).collect()))
}

#[test]
fn earlier_lines_change_no_result() {
    let (mut random, all) = (Rng::with_seed(8), paths(PATHS));
    for round in 0..150 {
        // Most rounds skip the first path, which ends at a value that other paths enter. Such a value prevents a layout
        // from being learned.
        let skipped = usize::from(round % 4 > 0);
        let (paths, max_depth) = (&all[skipped..], [512, 512, 3][round % 3]);
        let (mut trained, layouts) = (Finder::new(paths, max_depth), [(); 3].map(|()| random.u64(..)));
        for indent in 0..120 {
            let mut text = document(layouts[random.usize(..3)], &mut random, 3).into_bytes();
            let sound = random.bool().then(|| serde_json::from_slice::<Value>(&text).unwrap());
            if sound.is_none() {
                damage(&mut random, &mut text);
            }
            let line = [&b"x".repeat(indent % 70), &text[..]].concat();
            let (found, shown) = (findings(&mut trained, &line), line.escape_ascii());
            assert_eq!(found, findings(&mut Finder::new(paths, max_depth), &line), "{shown}");
            if found == Err(JsonError::TooDeep) {
                continue;
            }
            assert!(is_well_formed(&text).is_none_or(|expected| expected == found.is_ok()), "{shown}");
            if let (Some(sound), Ok((_, values))) = (sound, found) {
                for (pointer, raw) in POINTERS[skipped..].iter().zip(values) {
                    let value = raw.map(|raw| serde_json::from_slice(raw).unwrap());
                    assert_eq!(value.as_ref(), sound.pointer(pointer), "{pointer} in {shown}");
                }
            }
        }
    }
}

#[test]
fn no_byte_of_a_known_layout_goes_unchecked() {
    let known = concat!(
        r#"{"a":{"time":1595312507640,"b":"sixteen_bytes_ok"}, "a key that is longer than one piece of a layout":0,"#,
        r#""list":[1,{}],"s":"seventeen_bytes\n","t":true,"f":false,"u":null,"r":-0.25,"n":12345678901234567,"#,
        r#""31":"thirty-one bytes, and not more.","32":1234567890123456789012345678.901,"e":{},"z":""}"#,
    );
    let (known, paths) = (known.as_bytes(), paths("a.time, list, z"));
    for at in 1..=known.len() {
        let mut trained = Finder::new(&paths, 512);
        assert!(trained.scan(known).is_ok());
        let (before, rest) = known.split_at(at);
        let after = rest.get(1..).unwrap_or_default();
        let changed = SYNTAX_BYTES.chunks(1).flat_map(|byte| [[before, byte, rest], [before, byte, after]]);
        for line in changed.chain([[before, after, b""], [before, b"", b""]]).map(|parts| parts.concat()) {
            let (found, shown) = (findings(&mut trained, &line), line.escape_ascii());
            assert_eq!(found, findings(&mut Finder::new(&paths, 512), &line), "{shown}");
            assert!(is_well_formed(&line).is_none_or(|expected| expected == found.is_ok()), "{shown}");
        }
    }
}
