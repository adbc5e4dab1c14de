//! Parses Java's properties syntax, and records the line that each property came from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::{Invalid, Place, Problems};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Clone, Debug)]
pub struct Property {
    pub value: String,
    pub place: Place,
    /// The parts of the value that came from config filters, which no message may show.
    pub secrets: Vec<String>,
}

impl Property {
    pub fn new(value: String, place: Place) -> Self {
        Self { value, place, secrets: Vec::new() }
    }
}

pub type Properties = BTreeMap<String, Property>;

/// Adds a file's properties to `properties`, overriding keys that are already set.
pub fn read(path: &Path, limit: u64, properties: &mut Properties, problems: &mut Problems) {
    let whole_file = Place { file: path.into(), line: 0 };
    match read_up_to(path, limit.saturating_add(1)) {
        Ok(bytes) if bytes.len() as u64 > limit => {
            let help = "check that -f names the right file, or raise the limit with --max-config-size";
            problems.error(&whole_file, "", Invalid::new(format!("it is larger than {limit} bytes"), help));
        }
        Ok(bytes) => parse(&encoding_rs::UTF_8.decode(&bytes).0, &whole_file.file, properties, problems),
        Err(error) => {
            let what = Invalid::new(format!("cannot read it: {error}"), "-f takes the path of a Flume properties file");
            problems.error(&whole_file, "", what);
        }
    }
}

pub fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

// The java-properties crate is not used. It unescapes comments, so it fails on `# C:\users`, and it drops a last line
// that ends in `\`.
pub fn parse(text: &str, file: &Arc<Path>, properties: &mut Properties, problems: &mut Problems) {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let (mut joined, mut last) = (first.to_owned(), first);
        while (last.len() - last.trim_end_matches('\\').len()) % 2 == 1 {
            joined.pop();
            last = lines.next().map_or("", |(next, _)| next);
            joined.push_str(last);
        }
        let place = Place { file: file.clone(), line: number };
        let (key, value) = split(&joined);
        match (unescape(key), unescape(value)) {
            (Some(key), Some(text)) => {
                if text.is_empty() && value.contains('\\') {
                    let cause = "blanks and control characters are trimmed, as in Flume, so this key is not set";
                    let help = "for a guest's delimiter, write tab or space, or double the backslash: \\\\u0001";
                    problems.warn(&place, &key, Invalid::new(cause, help));
                }
                if loses_a_backslash(value) {
                    let cause = "a single backslash is dropped, as in Flume, so that \\d is the letter d";
                    problems.warn(&place, &key, Invalid::new(cause, "double each backslash"));
                }
                properties.insert(key, Property::new(text, place));
            }
            _ => {
                let what = Invalid::new("\\u is not followed by four hex digits", "write \\\\ for a backslash");
                problems.error(&place, key, what);
            }
        }
    }
}

/// Whether unescaping drops a backslash that a regular expression or a delimiter probably needed, as in `\d`.
fn loses_a_backslash(value: &str) -> bool {
    let mut escaped = value.split("\\\\").flat_map(|part| part.split('\\').skip(1));
    escaped.any(|rest| rest.starts_with(|it| "dDwWsSbBpPx0|([".contains(it)))
}

fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|character| {
        let ends_key = !escaped && (matches!(character, '=' | ':') || BLANKS.contains(&character));
        escaped = !escaped && character == '\\';
        ends_key
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

/// Unescapes the text, and trims it as Flume does: every character up to U+0020, and no others.
fn unescape(text: &str) -> Option<String> {
    // `\u` escapes are UTF-16 units, and a pair of them may make one character.
    let mut units = Vec::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + characters.next()?.to_digit(16)?))?;
                    units.push(unit as u16);
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units).trim_matches(|character| character <= ' ').to_owned())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn parsed(text: &str) -> (Properties, Problems) {
        let (mut properties, mut problems) = Default::default();
        parse(text, &Path::new("agent.conf").into(), &mut properties, &mut problems);
        (properties, problems)
    }

    #[test]
    fn properties_read_as_java_reads_them() {
        for (text, key, value, line) in [
            ("a=b", "a", "b", 1),
            ("  a \t: b  ", "a", "b", 1),
            ("a b = c", "a", "b = c", 1),
            ("a==b", "a", "=b", 1),
            ("a\\ b\\=c=d", "a b=c", "d", 1),
            ("\r\n\r# C:\\users \\\n! x\na=b # stays", "a", "b # stays", 5),
            ("a=b\\\r\n   c\\\n#d", "a", "bc#d", 1),
            ("a=b\\\\\n", "a", "b\\", 1),
            ("a=b\\", "a", "b", 1),
            ("a=\\d+\\\\d\\tx\\t", "a", "d+\\d\tx", 1),
            ("a=\\u4e2d\\ud83d\\ude00文\u{85}", "a", "中😀文\u{85}", 1),
            ("a=1\na=2", "a", "2", 2),
        ] {
            let (properties, problems) = parsed(text);
            assert_eq!((problems.errors(), properties.len()), (0, 1), "{text:?}");
            assert_eq!((properties[key].value.as_str(), properties[key].place.line), (value, line), "{text:?}");
        }
    }

    #[test]
    fn a_backslash_that_a_pattern_needed_is_noticed() {
        let values = [r"\d{11}", r"a\|b", r"\\\d", r"\001", r"\\d", r"a\tb\:c", r".*\.log"];
        assert_eq!(values.map(loses_a_backslash), [true, true, true, true, false, false, false]);
    }

    #[test]
    fn an_escape_that_is_trimmed_to_nothing_gets_a_warning() {
        let problems = parsed("empty =\ndelimiter = \\u0001\nkept = \\\\u0001").1;
        let [warning] = &problems.sorted()[..] else { panic!("not one problem") };
        assert!(warning.to_string().contains("agent.conf:2: delimiter: blanks and control characters"), "{warning}");
        assert_eq!(problems.errors(), 0);
    }

    #[test]
    fn a_bad_escape_names_its_line_and_key() {
        let message = parsed("\npath = C:\\users").1.sorted()[0].to_string();
        assert!(message.starts_with("agent.conf:2: path: \\u is not followed"), "{message}");
    }

    #[test]
    fn any_bytes_give_properties_no_larger_than_themselves_or_a_problem() {
        let (mut random, file) = (fastrand::Rng::with_seed(2), tempfile::NamedTempFile::new().unwrap());
        let pieces: [&[u8]; 10] =
            [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\xc3", b"\0", b"\\", b"u", b"=", b"\n", b"a"];
        for _ in 0..1000 {
            let bytes = Vec::from_iter((0..random.usize(..24)).filter_map(|_| random.choice(pieces))).concat();
            std::fs::write(&file, &bytes).unwrap();
            let (mut properties, mut problems) = Default::default();
            read(file.path(), 32, &mut properties, &mut problems);
            let size: usize = properties.iter().map(|(key, property)| key.len() + property.value.len()).sum();
            assert!(if bytes.len() > 32 { size == 0 && problems.errors() == 1 } else { size <= 3 * bytes.len() });
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["\\", "\\u", "d8", "00", "\n", "\r", "=", ":", " ", "#", "é", "a"];
        for _ in 0..5000 {
            let text: String = (0..random.usize(..20)).filter_map(|_| random.choice(pieces)).collect();
            let lines = text.split(['\n', '\r']).count();
            assert!(parsed(&text).0.values().all(|property| (1..=lines).contains(&property.place.line)));
        }
    }
}
