//! An Avro schema, reduced to what Weir needs: where a datum ends, and the fingerprint that Java would compute.
//!
//! The `apache-avro` crate is not used here. It builds a tree for each datum, and its fingerprints differ from Java's
//! for logical types.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use serde_json::Value;

use super::binary;

const MAX_DEPTH: usize = 512;
/// The index of the shape that stands for every type of zero bytes. All other shapes take at least one byte, which
/// bounds the work on a datum.
const EMPTY: usize = 0;

#[derive(Debug)]
pub struct Schema {
    text: String,
    fingerprint: u64,
    shapes: Vec<Shape>,
    root: usize,
}

/// How a type is encoded. Shapes refer to each other by index.
#[derive(Debug)]
enum Shape {
    Fixed(usize),
    /// A variable-length integer in this range.
    Integer(i64, i64),
    Bytes,
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<usize>),
}

impl Schema {
    pub const MAX_BYTES: usize = 1024 * 1024;

    /// Errors quote the text only where it has the form of a schema, since a wrong URL could supply the contents of any
    /// file.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        if text.len() > Self::MAX_BYTES {
            return Err("it is over 1 MiB".to_owned());
        }
        let text = str::from_utf8(text).map_err(|_| "it is not UTF-8")?.trim_start_matches('\u{feff}').trim();
        let json = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        let mut parser = Parser { shapes: vec![Shape::Fixed(0)], names: HashMap::default(), canonical: String::new() };
        let root = parser.any(&json, "")?;
        Ok(Self { text: text.to_owned(), fingerprint: crc_64(&parser.canonical), shapes: parser.shapes, root })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The CRC-64-AVRO fingerprint, in the byte order of Flume's `flume.avro.schema.hash` header.
    pub fn hex_fingerprint(&self) -> String {
        format!("{:016x}", self.fingerprint.swap_bytes())
    }

    /// The length of the datum at the start of `bytes`, or `None` if no valid datum starts there.
    pub fn datum_length(&self, bytes: &[u8]) -> Option<usize> {
        let mut rest = bytes;
        self.skip(self.root, &mut rest, MAX_DEPTH).map(|()| bytes.len() - rest.len())
    }

    fn skip(&self, shape: usize, rest: &mut &[u8], depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match &self.shapes[shape] {
            Shape::Fixed(size) => rest.split_off(..*size).map(drop),
            Shape::Integer(least, most) => (*least..=*most).contains(&binary::long(rest)?).then_some(()),
            Shape::Bytes => binary::bytes(rest).map(drop),
            Shape::Array(EMPTY) => loop {
                match binary::long(rest)? {
                    0 => return Some(()),
                    ..0 => drop(binary::long(rest)?),
                    _ => {}
                }
            },
            Shape::Array(item) => binary::items(rest, |rest| self.skip(*item, rest, depth)),
            Shape::Map(value) => {
                binary::items(rest, |rest| binary::bytes(rest).and_then(|_| self.skip(*value, rest, depth)))
            }
            Shape::Union(branches) => {
                self.skip(*branches.get(usize::try_from(binary::long(rest)?).ok()?)?, rest, depth)
            }
            Shape::Record(fields) => fields.iter().try_for_each(|&field| self.skip(field, rest, depth)),
        }
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Schema {}

impl Hash for Schema {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

/// Parses a schema, and builds the specification's Parsing Canonical Form as it goes. The JSON parser has already
/// bounded the depth.
struct Parser {
    shapes: Vec<Shape>,
    names: HashMap<String, usize>,
    canonical: String,
}

impl Parser {
    fn any(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        if let Value::Array(branches) = json {
            let branches = self.list(branches, |parser, branch| parser.any(branch, namespace))?;
            return Ok(self.add(Shape::Union(branches)));
        }
        match json.as_str().or(json["type"].as_str()).ok_or("a part of it has no type")? {
            "array" => self.collection(("array", "items"), json, namespace).map(|item| self.add(Shape::Array(item))),
            "map" => self.collection(("map", "values"), json, namespace).map(|value| self.add(Shape::Map(value))),
            kind @ ("record" | "error" | "enum" | "fixed") if json.is_object() => {
                self.definition(kind, json, namespace)
            }
            name => self.reference(name, namespace),
        }
    }

    fn collection(&mut self, (kind, key): (&str, &str), json: &Value, namespace: &str) -> Result<usize, String> {
        self.canonical += &format!(r#"{{"type":"{kind}","{key}":"#);
        self.any(&json[key], namespace).inspect(|_| self.canonical.push('}'))
    }

    fn reference(&mut self, name: &str, namespace: &str) -> Result<usize, String> {
        let mut name = name.to_owned();
        let shape = match name.as_str() {
            "null" => EMPTY,
            "boolean" => self.add(Shape::Fixed(1)),
            "float" => self.add(Shape::Fixed(4)),
            "double" => self.add(Shape::Fixed(8)),
            "int" => self.add(Shape::Integer(i32::MIN.into(), i32::MAX.into())),
            "long" => self.add(Shape::Integer(i64::MIN, i64::MAX)),
            "bytes" | "string" => self.add(Shape::Bytes),
            _ => {
                name = Some(full_name(&name, namespace)?).filter(|full| self.names.contains_key(full)).unwrap_or(name);
                *self.names.get(&name).ok_or("it uses a type that it does not define")?
            }
        };
        self.canonical += &format!(r#""{name}""#);
        Ok(shape)
    }

    fn definition(&mut self, kind: &str, json: &Value, namespace: &str) -> Result<usize, String> {
        let name = json["name"].as_str().ok_or_else(|| format!("a type of the kind {kind} has no name"))?;
        let name = full_name(name, json["namespace"].as_str().unwrap_or(namespace))?;
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let lacks = |key| format!("{name:?} has no valid {key:?}");
        // The name is registered before the fields are parsed, because a record's fields may refer to the record.
        let index = self.add(Shape::Record(Vec::new()));
        if self.names.insert(name.clone(), index).is_some() {
            return Err(format!("it defines {name:?} twice"));
        }
        self.canonical += &format!(r#"{{"name":"{name}","type":"{}","#, if kind == "error" { "record" } else { kind });
        self.shapes[index] = match kind {
            "fixed" => {
                let size = json["size"].as_u64().ok_or_else(|| lacks("size"))?;
                self.canonical += &format!(r#""size":{size}"#);
                Shape::Fixed(size as usize)
            }
            "enum" => {
                let symbols = json["symbols"].as_array().ok_or_else(|| lacks("symbols"))?;
                self.canonical += &format!(r#""symbols":{}"#, json["symbols"]);
                Shape::Integer(0, symbols.len() as i64 - 1)
            }
            _ => {
                self.canonical += r#""fields":"#;
                let fields =
                    self.list(json["fields"].as_array().ok_or_else(|| lacks("fields"))?, |parser, field| {
                        let name = field["name"].as_str().ok_or_else(|| lacks("fields"))?;
                        parser.canonical += &format!(r#"{{"name":"{name}","type":"#);
                        parser.any(&field["type"], namespace).inspect(|_| parser.canonical.push('}'))
                    })?;
                Shape::Record(fields.into_iter().filter(|&field| field != EMPTY).collect())
            }
        };
        self.canonical.push('}');
        let is_empty = matches!(&self.shapes[index], Shape::Record(fields) if fields.is_empty());
        let index = if is_empty || matches!(self.shapes[index], Shape::Fixed(0)) { EMPTY } else { index };
        self.names.insert(name, index);
        Ok(index)
    }

    fn list(
        &mut self,
        items: &[Value],
        parse: impl Fn(&mut Self, &Value) -> Result<usize, String>,
    ) -> Result<Vec<usize>, String> {
        self.canonical.push('[');
        let shapes = items.iter().enumerate().map(|(index, item)| {
            self.canonical += if index == 0 { "" } else { "," };
            parse(self, item)
        });
        shapes.collect::<Result<_, _>>().inspect(|_| self.canonical.push(']'))
    }

    fn add(&mut self, shape: Shape) -> usize {
        self.shapes.push(shape);
        self.shapes.len() - 1
    }
}

/// Qualifies a name with its namespace. The length is limited, because the canonical form repeats the namespace at each
/// use.
fn full_name(name: &str, namespace: &str) -> Result<String, String> {
    if name.len() + namespace.len() > 500 {
        return Err("it has a name of over 500 bytes".to_owned());
    }
    Ok(if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") })
}

fn crc_64(text: &str) -> u64 {
    const POLYNOMIAL: u64 = 0xc15d_213a_a4d7_a795;
    let shift = |crc: u64, _| (crc >> 1) ^ (POLYNOMIAL * (crc & 1));
    text.bytes().fold(POLYNOMIAL, |crc, byte| (0..8).fold(crc ^ u64::from(byte), shift))
}
