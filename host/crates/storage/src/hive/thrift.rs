//! Thrift's binary protocol, without generated code.
//!
//! A struct keeps the fields that Weir does not know, so a table that is read, changed and sent back loses nothing.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};

const STOP: u8 = 0;
const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
pub const STRING: u8 = 11;
pub const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

/// The first bytes of a message, which the message's type follows.
const VERSION: [u8; 3] = [0x80, 1, 0];
const CALL: u8 = 1;
const EXCEPTION: u8 = 3;

/// The memory that one answer may take. The names of a million partitions fit.
pub const MAX_BYTES: usize = 128 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A number or a boolean: its type, and its bits.
    Fixed(u8, i64),
    String(Vec<u8>),
    Struct(Struct),
    /// The types of the keys and of the values, and then keys and values in turn.
    Map([u8; 2], Vec<Value>),
    /// The type of a list or of a set, the type of its items, and the items.
    List(u8, u8, Vec<Value>),
}

/// The fields of a struct, by their ids. A field that is missing or has another type reads as empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(BTreeMap<i16, Value>);

pub enum Reply {
    /// Field 0 is the result, and any other field is an exception that the method declares.
    Result(Struct),
    /// An exception of Thrift's own.
    Exception(Struct),
}

impl Struct {
    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub fn last_id(&self) -> Option<i16> {
        self.0.keys().next_back().copied()
    }

    pub fn text(&self, id: i16) -> &str {
        self.0.get(&id).map_or("", Value::text)
    }

    pub fn number(&self, id: i16) -> i64 {
        if let Some(Value::Fixed(_, number)) = self.0.get(&id) { *number } else { 0 }
    }

    pub fn part(&self, id: i16) -> &Self {
        self.0.get(&id).map_or(&EMPTY, Value::fields)
    }

    /// The items of a list, or the keys and values of a map in turn.
    pub fn items(&self, id: i16) -> &[Value] {
        if let Some(Value::List(.., items) | Value::Map(_, items)) = self.0.get(&id) { items } else { &[] }
    }

    fn write(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            out.push(value.r#type());
            out.extend(id.to_be_bytes());
            value.write(out);
        }
        out.push(STOP);
    }
}

static EMPTY: Struct = Struct(BTreeMap::new());

impl Value {
    pub fn list(item_type: u8, items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(LIST, item_type, items.into_iter().map(Into::into).collect())
    }

    pub fn map(pairs: &[(&str, &str)]) -> Self {
        Self::Map([STRING; 2], pairs.iter().flat_map(|&(key, value)| [key.into(), value.into()]).collect())
    }

    pub fn text(&self) -> &str {
        if let Self::String(bytes) = self { str::from_utf8(bytes).unwrap_or_default() } else { "" }
    }

    pub fn fields(&self) -> &Struct {
        if let Self::Struct(fields) = self { fields } else { &EMPTY }
    }

    fn r#type(&self) -> u8 {
        match self {
            Self::Fixed(r#type, _) | Self::List(r#type, ..) => *r#type,
            Self::String(_) => STRING,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let length = |length: usize| (length as u32).to_be_bytes();
        match self {
            Self::Fixed(r#type, bits) => out.extend(&bits.to_be_bytes()[8 - width(*r#type).unwrap_or(8)..]),
            Self::String(bytes) => out.extend(length(bytes.len()).iter().chain(bytes)),
            Self::Struct(fields) => fields.write(out),
            Self::Map(types, items) => {
                out.extend(types.iter().chain(&length(items.len() / 2)));
                items.iter().for_each(|item| item.write(out));
            }
            Self::List(_, item_type, items) => {
                out.extend([*item_type].iter().chain(&length(items.len())));
                items.iter().for_each(|item| item.write(out));
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<bool> for Value {
    fn from(is_true: bool) -> Self {
        Self::Fixed(BOOL, is_true.into())
    }
}

impl From<i16> for Value {
    fn from(number: i16) -> Self {
        Self::Fixed(I16, number.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Fixed(I32, number.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

fn width(r#type: u8) -> Option<usize> {
    match r#type {
        BOOL | BYTE => Some(1),
        I16 => Some(2),
        I32 => Some(4),
        I64 | DOUBLE => Some(8),
        _ => None,
    }
}

/// Encodes a call. Its sequence number is always 0, because a connection has one call in flight and ends at an error.
pub fn call(method: &str, arguments: &Struct) -> Vec<u8> {
    let mut out = [&VERSION[..], &[CALL]].concat();
    Value::from(method).write(&mut out);
    Value::from(0).write(&mut out);
    arguments.write(&mut out);
    out
}

pub fn read_reply(input: impl Read) -> io::Result<Reply> {
    let mut reader = Reader { input, room: MAX_BYTES };
    let [version @ .., r#type] = reader.bytes::<4>()?;
    if version != VERSION {
        return Err(invalid("its answer is not in Thrift's binary protocol"));
    }
    let (_method, _sequence) = (reader.value(STRING, 0)?, reader.value(I32, 0)?);
    reader.fields(0).map(if r#type == EXCEPTION { Reply::Exception } else { Reply::Result })
}

pub fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

struct Reader<R> {
    input: R,
    /// How much more memory the answer may take.
    room: usize,
}

impl<R: Read> Reader<R> {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        self.room = self.room.checked_sub(bytes).ok_or_else(|| invalid("its answer is over 128 MiB"))?;
        Ok(())
    }

    /// Reads a count of things, and spends the memory for them at once, so that a false count is refused quickly.
    fn count(&mut self, bytes_each: usize) -> io::Result<usize> {
        let count = u32::from_be_bytes(self.bytes()?) as usize;
        self.spend(count.saturating_mul(bytes_each)).map(|()| count)
    }

    fn fields(&mut self, depth: usize) -> io::Result<Struct> {
        let mut fields = BTreeMap::new();
        loop {
            let [r#type] = self.bytes()?;
            if r#type == STOP {
                return Ok(Struct(fields));
            }
            // A map's first field allocates a node for eleven.
            self.spend(size_of::<Value>() * if fields.is_empty() { 12 } else { 2 })?;
            fields.insert(i16::from_be_bytes(self.bytes()?), self.value(r#type, depth + 1)?);
        }
    }

    fn items(&mut self, types: &[u8], depth: usize) -> io::Result<Vec<Value>> {
        let count = self.count(types.len() * size_of::<Value>())? * types.len();
        types.iter().cycle().take(count).map(|&r#type| self.value(r#type, depth + 1)).collect()
    }

    fn value(&mut self, r#type: u8, depth: usize) -> io::Result<Value> {
        if depth > MAX_DEPTH {
            return Err(invalid("its answer nests too deeply"));
        }
        Ok(match r#type {
            STRING => {
                let mut bytes = vec![0; self.count(1)?];
                self.input.read_exact(&mut bytes)?;
                Value::String(bytes)
            }
            STRUCT => Value::Struct(self.fields(depth)?),
            MAP => {
                let types = self.bytes()?;
                Value::Map(types, self.items(&types, depth)?)
            }
            SET | LIST => {
                let [item_type] = self.bytes()?;
                Value::List(r#type, item_type, self.items(&[item_type], depth)?)
            }
            _ => {
                let (width, mut bytes) = (width(r#type).ok_or_else(|| invalid("its answer is damaged"))?, [0; 8]);
                self.input.read_exact(&mut bytes[..width])?;
                Value::Fixed(r#type, i64::from_be_bytes(bytes) >> (64 - 8 * width))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(body: &[u8]) -> String {
        let start = b"\x80\x01\0\x02\0\0\0\0\0\0\0\0";
        read_reply(&[start, body].concat()[..]).err().unwrap().to_string()
    }

    #[test]
    fn every_type_reads_back_and_no_part_of_a_message_does() {
        let inner = Struct::default().with(1, -1_i16).with(2, true).with(-3, Value::Fixed(DOUBLE, i64::MIN));
        let fields = Struct::default().with(1, "石").with(2, -7).with(3, Value::list(STRUCT, [inner]));
        let fields = fields.with(4, Value::map(&[("a", "b")])).with(5, Value::List(SET, I64, Vec::new()));
        let bytes = call("method", &fields);
        assert!(matches!(read_reply(&bytes[..]), Ok(Reply::Result(read)) if read == fields));
        assert!((0..bytes.len()).all(|end| read_reply(&bytes[..end]).is_err()));
    }

    #[test]
    fn an_answer_past_a_limit_is_refused_before_it_is_read() {
        assert_eq!(error_of(b"\x0b\0\0\x7f\xff\xff\xff"), "its answer is over 128 MiB");
        assert_eq!(error_of(b"\x0f\0\0\x02\x01\0\0\0"), "its answer is over 128 MiB");
        assert_eq!(error_of(&b"\x0c\0\0".repeat(100)), "its answer nests too deeply");
        assert_eq!(error_of(b"\x63\0\0"), "its answer is damaged");
    }
}
