//! Writes the column that keeps all of an event that no other column holds, as a JSON object of the event's own shape.

use foldhash::HashMap;
use weir_parse::json::{self, Document, Node};

/// The keys for what is not a field. If the event has such a key itself, another `_` goes in front.
pub const PREFIX: &str = "_prefix";
pub const LINE: &str = "_line";
pub const BASE64: &str = "_base64";
pub const HEADERS: &str = "_headers";

/// At this many names, the rarer half is forgotten. An event can have any number of names, such as ids as keys.
const MOST_NAMES: usize = 1024;
const LONGEST_NAME: usize = 200;

/// How much of a JSON value the columns hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Held {
    Nothing,
    Part,
    All,
}

/// How often each field has gone to `extra`, by its path.
#[derive(Default)]
pub struct ExtraFields(HashMap<Vec<u8>, u64>);

impl ExtraFields {
    fn add(&mut self, path: &[u8], count: u64) {
        let path = &path[..path.len().min(LONGEST_NAME)];
        if let Some(known) = self.0.get_mut(path) {
            return *known += count;
        }
        if self.0.len() >= MOST_NAMES {
            let mut all = Vec::from_iter(self.0.drain());
            all.sort_unstable_by_key(|(_, count)| std::cmp::Reverse(*count));
            self.0.extend(all.into_iter().take(MOST_NAMES / 2));
        }
        self.0.insert(path.to_owned(), count);
    }

    /// Moves the counts of `other` into this.
    pub fn take_from(&mut self, other: &mut Self) {
        other.0.drain().for_each(|(path, count)| self.add(&path, count));
    }

    /// The commonest fields, the commonest first.
    pub fn commonest(&self, most: usize) -> Vec<(String, u64)> {
        let mut all = Vec::from_iter(self.0.iter().map(|(path, count)| (String::from_utf8_lossy(path).into(), *count)));
        all.sort_by(|one: &(String, u64), other| (other.1, &one.0).cmp(&(one.1, &other.0)));
        all.truncate(most);
        all
    }
}

#[derive(Default)]
pub struct Extra {
    /// The members so far, each after a comma.
    text: Vec<u8>,
    path: Vec<u8>,
    pub fields: ExtraFields,
}

impl Extra {
    pub fn clear(&mut self) {
        self.text.clear();
    }

    /// Starts a member that is not a field of the event, and returns the text to which its value must be appended.
    pub fn add_key(&mut self, key: &str, document: Option<&Document>) -> &mut Vec<u8> {
        let members = document.into_iter().flat_map(|document| document.root().children());
        let bare = members.filter_map(|it| it.key().strip_suffix(b"\"")?.strip_suffix(key.as_bytes()));
        let taken = bare.filter(|start| start[1..].iter().all(|&byte| byte == b'_')).map(<[u8]>::len).max();
        self.text.extend(b",\"");
        self.text.extend(std::iter::repeat_n(b'_', taken.unwrap_or(0)));
        self.text.extend(key.as_bytes());
        self.text.extend(b"\":");
        &mut self.text
    }

    /// Adds the text before the JSON, and the members that the columns do not hold.
    pub fn add_rest(&mut self, document: &Document, held: &[Held]) {
        if !document.prefix.trim_ascii().is_empty() {
            json::write_string(document.prefix, self.add_key(PREFIX, Some(document)));
        }
        if held[0] != Held::All {
            self.add_children(document.root(), held);
        }
    }

    /// The whole object. `None` if it has no member.
    pub fn finish(&mut self) -> Option<&[u8]> {
        *self.text.first_mut()? = b'{';
        self.text.push(b'}');
        Some(&self.text)
    }

    /// Returns whether any child has something to keep. An array's other items become nulls, so that places stay.
    fn add_children(&mut self, parent: Node, held: &[Held]) -> bool {
        let (is_array, path_length, mut has_any) = (parent.value()[0] == b'[', self.path.len(), false);
        for child in parent.children().filter(|child| is_array || held[child.number] != Held::All) {
            let (start, key) = (self.text.len(), child.key());
            self.text.push(b',');
            if is_array {
                self.path.extend(b"[]");
            } else {
                self.text.extend(key.iter().chain(b":"));
                self.path.extend((path_length > 0).then_some(b'.'));
                self.path.extend(key[1..key.len() - 1].iter().take(LONGEST_NAME));
            }
            if self.add_value(child, held) {
                has_any = true;
            } else {
                self.text.truncate(start);
                self.text.extend(if is_array { &b",null"[..] } else { b"" });
            }
            self.path.truncate(path_length);
        }
        has_any
    }

    fn add_value(&mut self, node: Node, held: &[Held]) -> bool {
        let (start, value) = (self.text.len(), node.value());
        match held[node.number] {
            Held::Nothing => {
                self.text.extend_from_slice(value);
                self.fields.add(&self.path, 1);
            }
            Held::Part if self.add_children(node, held) => {
                self.text[start] = value[0];
                self.text.extend(value.last());
            }
            Held::Part | Held::All => return false,
        }
        true
    }
}
