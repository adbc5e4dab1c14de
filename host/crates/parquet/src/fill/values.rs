//! Appends the values of one JSON document to a row, and notes which of them the row holds.

use foldhash::HashMap;
use weir_parse::json::{self, Document, Node, Path};

use super::extra::Held;
use super::members::{self, Names, Slot};
use super::scalar::{self, Fit, Misfit};
use super::time::TimeReader;
use crate::row::{NULL, put_bytes, put_code};
use crate::schema::{Field, Type};

/// Each item of an array or a map has a value in each of its Parquet columns, even if the item is just `{}`. These
/// limits keep the memory for a row in proportion to its event.
const MOST_VALUES: usize = 1 << 20;
const VALUES_PER_BYTE: usize = 64;

/// A type, with what speeds up filling it.
pub struct Target {
    pub r#type: Type,
    /// The names of a struct's fields.
    names: Option<Names>,
    /// The targets of a struct's fields, of an array's items or of a map's values.
    inner: Vec<Target>,
    /// How many Parquet columns the type has.
    leaves: usize,
}

impl Target {
    pub fn new(r#type: &Type) -> Self {
        let (names, inner) = match r#type {
            Type::Struct(fields) => (
                Some(Names::new(fields.iter().map(|field| Some(field.name.as_str())))),
                fields.iter().map(|field| Self::new(&field.r#type)).collect(),
            ),
            Type::Array(inner) | Type::Map(_, inner) => (None, vec![Self::new(inner)]),
            _ => (None, Vec::new()),
        };
        Self { r#type: r#type.clone(), names, inner, leaves: r#type.leaves().len() }
    }
}

/// A value that does not fit its type.
pub struct Mismatch<'a> {
    /// Where the value belongs, such as `.attr.uid`. The path grows at the front as the error is passed up.
    pub path: String,
    pub r#type: &'a Type,
    pub misfit: Misfit,
}

impl Mismatch<'_> {
    pub fn within(mut self: Box<Self>, step: &str) -> Box<Self> {
        self.path.insert_str(0, step);
        self
    }
}

pub struct Values {
    pub row: Vec<u8>,
    /// By the number of each node.
    pub held: Vec<Held>,
    /// A stack of the slots of the structs that are being filled.
    pub slots: Vec<Slot>,
    pub times: TimeReader,
    pub keeps_mismatches: bool,
    /// The nodes that have become nulls because they did not fit. A header counts as the root.
    pub mismatches: Vec<usize>,
    /// Whether the document has a backslash anywhere.
    pub has_escapes: bool,
    /// How many more values the row's arrays and maps may have.
    room: usize,
    unescaped: Vec<u8>,
}

impl Values {
    pub fn new(times: TimeReader) -> Self {
        let (row, held, slots, keeps_mismatches, mismatches, has_escapes, room, unescaped) = Default::default();
        Self { row, held, slots, times, keeps_mismatches, mismatches, has_escapes, room, unescaped }
    }

    /// Starts the row of an event of this many bytes.
    pub fn begin(&mut self, bytes: usize, keeps_mismatches: bool) {
        (self.room, self.keeps_mismatches) = (MOST_VALUES.min(VALUES_PER_BYTE * (bytes + 64)), keeps_mismatches);
        self.mismatches.clear();
        self.row.clear();
        self.held.clear();
        self.slots.clear();
    }

    pub fn put_missing(&mut self) -> Filled<'static> {
        self.row.push(NULL);
        Ok(Held::Nothing)
    }

    /// Appends the member in the slot, and returns how much of the member the row holds.
    #[inline(always)]
    pub fn put_slot<'t>(&mut self, document: &Document, slot: usize, target: &'t Target) -> Filled<'t> {
        let node = document.node(self.slots[slot].node);
        match (node.value(), &target.r#type) {
            _ if node.number == 0 => self.put_missing(),
            // Most values are plain strings, which need none of the general steps.
            ([b'"', text @ .., _], Type::String) if !(self.has_escapes && text.contains(&b'\\')) => {
                put_bytes(&mut self.row, text);
                Ok(self.hold(node, Held::All))
            }
            _ => self.put(document, node, target),
        }
    }

    pub fn put_path<'t>(&mut self, document: &Document, path: &Path, target: &'t Target) -> Filled<'t> {
        let mut node = document.root();
        for step in path.steps() {
            let Some(child) = members::child(node, step) else { return self.put_missing() };
            self.hold(node, Held::Part);
            node = child;
        }
        self.put(document, node, target)
    }

    pub fn put_text<'t>(&mut self, text: &[u8], r#type: &'t Type) -> Filled<'t> {
        let fit = scalar::put(&mut self.row, text, r#type, &mut self.times);
        self.settle(fit, r#type, 0)
    }

    fn put<'t>(&mut self, document: &Document, node: Node, target: &'t Target) -> Filled<'t> {
        let (value, r#type) = (node.value(), &target.r#type);
        let held = match (value[0], r#type) {
            (b'n', _) => self.put_missing().map(|_| Held::All)?,
            (b'{', Type::Struct(fields)) => self.put_struct(document, node, fields, target)?,
            (b'{', Type::Map(..)) | (b'[', Type::Array(_)) if !self.take_room(node, target) => {
                self.settle(Err("has too many items for one row"), r#type, node.number)?
            }
            (b'{', Type::Map(key, _)) => self.put_map(document, node, key, target)?,
            (b'[', Type::Array(_)) => {
                put_code(&mut self.row, node.children().count() as u128);
                let mut items = node.children().map(|item| self.put(document, item, &target.inner[0]));
                let least = items.try_fold(Held::All, |least, held| held.map(|held| held.min(least)));
                least.map_err(|mismatch| mismatch.within("[]"))?.max(Held::Part)
            }
            _ => {
                let fit = self.put_scalar(value, r#type);
                self.settle(fit, r#type, node.number)?
            }
        };
        Ok(self.hold(node, held))
    }

    fn take_room(&mut self, list: Node, target: &Target) -> bool {
        self.room.checked_sub(list.children().count() * target.leaves).map(|left| self.room = left).is_some()
    }

    /// Appends a JSON value, or a key, as a plain type. An object or an array counts as its text.
    #[inline]
    fn put_scalar(&mut self, value: &[u8], r#type: &Type) -> Result<Fit, Misfit> {
        let text = json::text(value, &mut self.unescaped).unwrap_or_default();
        let has_escapes = text.len() + 2 < value.len();
        let fit = scalar::put(&mut self.row, text, r#type, &mut self.times)?;
        Ok(if has_escapes && scalar::has_lone_surrogate(value) { Fit::Rounded } else { fit })
    }

    #[inline]
    fn settle<'t>(&mut self, fit: Result<Fit, Misfit>, r#type: &'t Type, node: usize) -> Filled<'t> {
        match fit {
            Ok(Fit::Exact) => return Ok(Held::All),
            Ok(Fit::Rounded) => {}
            Err(misfit) if !self.keeps_mismatches => {
                return Err(Mismatch { path: String::new(), r#type, misfit }.into());
            }
            Err(_) => {
                self.row.push(NULL);
                self.mismatches.push(node);
            }
        }
        Ok(Held::Nothing)
    }

    /// Several columns may take their values from one node.
    pub fn hold(&mut self, node: Node, held: Held) -> Held {
        self.held[node.number] = self.held[node.number].max(held);
        held
    }

    fn put_struct<'t>(&mut self, document: &Document, node: Node, fields: &[Field], target: &'t Target) -> Filled<'t> {
        put_code(&mut self.row, 0);
        let first = self.slots.len();
        let mut left = target.names.as_ref().map_or(0, |names| names.assign(node, &mut self.slots));
        for (index, (field, inner)) in fields.iter().zip(&target.inner).enumerate() {
            let held =
                self.put_slot(document, first + index, inner).map_err(|it| it.within(&format!(".{}", field.name)));
            left -= usize::from(held? == Held::All);
        }
        self.slots.truncate(first);
        Ok(if left == 0 { Held::All } else { Held::Part })
    }

    /// Readers refuse a map that has a key twice, so only the last member with each key is taken.
    fn put_map<'t>(&mut self, document: &Document, node: Node, key: &Type, target: &'t Target) -> Filled<'t> {
        let (start, mut members) = (self.row.len(), Vec::new());
        for member in node.children() {
            let key_start = self.row.len() - start;
            if self.put_scalar(member.key(), key) != Ok(Fit::Exact) {
                self.row.truncate(start);
                return self.settle(Err("has a key that does not fit"), &target.r#type, node.number);
            }
            members.push((key_start..self.row.len() - start, member));
        }
        let keys = self.row.split_off(start);
        let last = HashMap::from_iter(members.iter().map(|(key, member)| (&keys[key.clone()], member.number)));
        put_code(&mut self.row, last.len() as u128);
        let mut least = if last.len() == members.len() { Held::All } else { Held::Part };
        for (key, member) in members.iter().filter(|(key, member)| last[&keys[key.clone()]] == member.number) {
            self.row.extend_from_slice(&keys[key.clone()]);
            least = least.min(self.put(document, *member, &target.inner[0]).map_err(|it| it.within("[]"))?);
        }
        Ok(least.max(Held::Part))
    }
}

/// How much of a value the row holds. The error is boxed, because the usual result should be small.
pub type Filled<'t> = Result<Held, Box<Mismatch<'t>>>;
