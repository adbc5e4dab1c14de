//! Avro input for tests, encoded by following the specification, and a reader of Avro output.

/// The schema of a sale. It has a namespace, a type that is used twice and logical types, because each of those affects
/// how a schema's fingerprint is computed.
pub const SCHEMA: &str = concat!(
    r#"{"type":"record","name":"Sale","namespace":"shop","doc":"One sale","fields":["#,
    r#"{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},"#,
    r#"{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}]},"#,
    r#"{"name":"from","type":{"type":"enum","name":"Town","symbols":["LHASA","JIUJIANG"]}},"#,
    r#"{"name":"to","type":"Town"},{"name":"note","type":"string"}]}"#,
);
const MARKER: &[u8] = b"0123456789abcdef";

fn long(number: usize) -> Vec<u8> {
    let (mut zigzag, mut out) = (number * 2, Vec::new());
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    [out, vec![zigzag as u8]].concat()
}

/// Encodes bytes as Avro does: their length, and then the bytes.
pub fn counted(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(bytes.as_ref().len()), bytes.as_ref()].concat()
}

/// Encodes the record of [`SCHEMA`] that has this number.
pub fn sale(number: usize) -> Vec<u8> {
    [long(number), long(0), long(number % 2), long(1), counted(format!("sale {number}"))].concat()
}

/// Builds a container file. `blocks` gives the number of sales in each block, and the sales are numbered from 0.
pub fn sales(blocks: &[usize]) -> Vec<u8> {
    let mut file = [b"Obj\x01\x02", &counted("avro.schema")[..], &counted(SCHEMA), b"\0", MARKER].concat();
    let mut numbers = 0..;
    for &count in blocks {
        let datums: Vec<u8> = numbers.by_ref().take(count).flat_map(sale).collect();
        file.extend([&long(count)[..], &counted(datums), MARKER].concat());
    }
    file
}

/// Decodes each record of a container file as JSON.
pub fn records(file: &[u8]) -> Vec<serde_json::Value> {
    apache_avro::Reader::new(file).unwrap().map(|record| record.unwrap().try_into().unwrap()).collect()
}
