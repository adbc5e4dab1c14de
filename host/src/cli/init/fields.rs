//! Looks at the values that each field has in the sample.

use std::collections::HashMap;

use weir_parquet::infer::is_name_of_time;
use weir_parquet::schema::folded;
use weir_parse::json::{self, Node, Parser};
use weir_parse::time::{Spelling, check_auto_number, read_spelling};

use super::draft::Line;

/// Fields past these limits are not looked at. An object can have any number of names, such as ids as keys.
const MAX_DEPTH: usize = 8;
const MOST_FIELDS: usize = 5000;

/// The plain fields of the events, in the order in which they were first seen.
#[derive(Default)]
pub struct Fields {
    pub all: Vec<Field>,
    /// How many events are JSON objects.
    pub objects: usize,
    by_folded_path: HashMap<Vec<String>, usize>,
}

#[derive(Default)]
pub struct Field {
    /// The names that lead to the field.
    pub path: Vec<String>,
    pub is_in_array: bool,
    /// How many values are times.
    pub times: usize,
    /// Whether some time is more than a date.
    pub has_time_of_day: bool,
    pub has_other_than_zero: bool,
    /// Whether some value has more digits than a `DOUBLE` is sure to hold.
    pub has_long_value: bool,
}

/// Calls `visit` with the JSON object that ends each line that has one.
pub fn for_each_object(lines: &[Line], mut visit: impl FnMut(Node)) {
    let mut parser = Parser::default();
    for line in lines {
        if let Ok(document) = parser.parse(weir_parse::field::line(line)) {
            visit(document.root());
        }
    }
}

pub fn count_objects(lines: &[Line], test: impl Fn(Node) -> bool) -> usize {
    let mut count = 0;
    for_each_object(lines, |object| count += usize::from(test(object)));
    count
}

/// The value at a path of plain names with dots between.
pub fn member<'a>(object: Node<'a>, path: &str) -> Option<Node<'a>> {
    path.split('.').try_fold(object, |node, name| node.children().find(|child| text(child.key()) == name))
}

/// The text of a JSON value or key, which is empty for null.
pub fn text(json: &[u8]) -> String {
    String::from_utf8_lossy(json::text(json, &mut Vec::new()).unwrap_or_default()).into_owned()
}

impl Fields {
    pub fn of(events: &[Line]) -> Self {
        let (mut fields, now) = (Self::default(), chrono::Utc::now().timestamp_millis());
        for_each_object(events, |object| {
            fields.objects += 1;
            fields.add(object, &mut Vec::new(), false, now);
        });
        fields
    }

    /// Finds a field by the folded names of the columns that lead to it.
    pub fn find(&self, path: &[String]) -> Option<&Field> {
        self.by_folded_path.get(path).map(|&index| &self.all[index])
    }

    fn add(&mut self, node: Node, path: &mut Vec<String>, is_in_array: bool, now: i64) {
        match node.value()[0] {
            b'{' | b'[' if path.len() >= MAX_DEPTH => {}
            b'{' => {
                for child in node.children() {
                    path.push(text(child.key()));
                    self.add(child, path, is_in_array, now);
                    path.pop();
                }
            }
            b'[' => node.children().filter(|it| it.value()[0] != b'[').for_each(|it| self.add(it, path, true, now)),
            b'n' => {}
            _ => self.add_value(text(node.value()).trim_ascii(), path, is_in_array, now),
        }
    }

    fn add_value(&mut self, value: &str, path: &[String], is_in_array: bool, now: i64) {
        let key = Vec::from_iter(path.iter().map(|name| folded(name)));
        if !self.by_folded_path.contains_key(&key) && self.all.len() < MOST_FIELDS {
            self.by_folded_path.insert(key.clone(), self.all.len());
            self.all.push(Field { path: path.to_vec(), is_in_array, ..Field::default() });
        }
        let Some(field) = self.by_folded_path.get(&key).map(|&index| &mut self.all[index]) else { return };
        field.has_other_than_zero |= value != "0";
        field.has_long_value |= value.len() > 15;
        // Many ids have the size of an epoch number, so a number is a time only under a name that says so.
        let may_be_time = !value.bytes().all(|it| it.is_ascii_digit() || it == b'.') || is_name_of_time(field.name());
        let is_time = |spelling: &Spelling| match spelling {
            Spelling::Number(_, millis) => check_auto_number(*millis, now).is_ok(),
            Spelling::Date(_) => true,
        };
        if let Some(spelling) = read_spelling(value.as_bytes()).filter(|it| may_be_time && is_time(it)) {
            field.times += 1;
            field.has_time_of_day |=
                matches!(spelling, Spelling::Number(..)) || value.contains(':') || value.len() > 13;
        }
    }
}

impl Field {
    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// The path as a guest's `field` takes it.
    pub fn written_path(&self) -> String {
        let is_bare =
            |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-@".contains(it));
        let step = |name: &String| match name {
            _ if is_bare(name) => format!(".{name}"),
            _ if name.contains('"') => format!("['{name}']"),
            _ => format!("[\"{name}\"]"),
        };
        String::from_iter(self.path.iter().map(step)).trim_start_matches('.').to_owned()
    }
}
