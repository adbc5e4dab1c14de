//! Finds the members of a JSON object that fill a struct's fields, and the value that a path leads to.
//!
//! A key that is spelt exactly as the field wins over a key that only [compares](folded) equal. Of two equal keys the
//! later wins, as in every common parser. The loser is kept in `extra`.

use foldhash::HashMap;
use weir_parse::json::{self, Node, Step};

use crate::schema::folded;

/// The member that fills a field.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    /// The number of the member's node. It is 0, the root's number, if the object has no such member.
    pub node: usize,
    is_exact: bool,
}

pub struct Names {
    /// Each field's name as a JSON string. It is empty for a field that no member may fill.
    quoted: Vec<Vec<u8>>,
    by_folded: HashMap<String, usize>,
}

impl Names {
    pub fn new<'a>(names: impl Iterator<Item = Option<&'a str>>) -> Self {
        let (mut quoted, mut by_folded) = (Vec::new(), HashMap::default());
        for (index, name) in names.enumerate() {
            quoted.push(Vec::new());
            name.inspect(|name| json::write_string(name.as_bytes(), &mut quoted[index]));
            by_folded.extend(name.map(|name| (folded(name), index)));
        }
        Self { quoted, by_folded }
    }

    /// Appends a slot for each field, and returns how many members the object has.
    pub fn assign(&self, object: Node, slots: &mut Vec<Slot>) -> usize {
        let (first, mut expected, mut members) = (slots.len(), 0, 0);
        slots.resize(first + self.quoted.len(), Slot::default());
        for member in object.children() {
            members += 1;
            let key = member.key();
            // Events mostly have their fields in the order of the schema, which spares the lookup.
            let (index, is_exact) = match self.quoted.get(expected) {
                Some(name) if member.has_key(name) => (expected, true),
                Some(name) if name.eq_ignore_ascii_case(key) => (expected, false),
                _ => match self.look_up(key) {
                    Some(index) => (index, self.quoted[index] == key),
                    None => continue,
                },
            };
            expected = index + 1;
            if is_exact || !slots[first + index].is_exact {
                slots[first + index] = Slot { node: member.number, is_exact };
            }
        }
        members
    }

    fn look_up(&self, key: &[u8]) -> Option<usize> {
        let bare = str::from_utf8(&key[1..key.len() - 1]).ok()?;
        if bare.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            return self.by_folded.get(bare).copied();
        }
        self.by_folded.get(&folded(&name_of(key))).copied()
    }
}

/// The text of a key, without its quotes and escapes.
pub fn name_of(key: &[u8]) -> String {
    String::from_utf8_lossy(json::text(key, &mut Vec::new()).unwrap_or_default()).into_owned()
}

pub fn child<'a>(parent: Node<'a>, step: &Step) -> Option<Node<'a>> {
    match (step, parent.value()[0]) {
        (Step::Index(index), b'[') => parent.children().nth(*index),
        (Step::Key(name), b'{') => {
            let mut buffer = Vec::new();
            let rank = |member: Node<'a>| {
                let key = json::text(member.key(), &mut buffer)?;
                key.eq_ignore_ascii_case(name.as_bytes()).then_some((key == name.as_bytes(), member))
            };
            parent.children().filter_map(rank).max_by_key(|(is_exact, _)| *is_exact).map(|(_, member)| member)
        }
        _ => None,
    }
}
