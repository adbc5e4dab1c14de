//! Gives a row the schema that its own schema has evolved into. No value changes.

use std::io;

use super::{NULL, integer, put_bytes, put_code, put_integer, take_bytes, take_code};
use crate::schema::{Field, Schema, Type};

/// Appends the row to `out`, as a row of `new`. [`Schema::evolve`] must have made `new` from `old`.
pub fn upgrade(mut row: &[u8], old: &Schema, new: &Schema, out: &mut Vec<u8>) -> io::Result<()> {
    fields(&mut row, &old.columns, &new.columns, out)
}

fn fields(row: &mut &[u8], old: &[Field], new: &[Field], out: &mut Vec<u8>) -> io::Result<()> {
    old.iter().zip(new).try_for_each(|(old, new)| value(row, &old.r#type, &new.r#type, out))?;
    out.extend(new.iter().skip(old.len()).map(|_| NULL));
    Ok(())
}

fn value(row: &mut &[u8], old: &Type, new: &Type, out: &mut Vec<u8>) -> io::Result<()> {
    let Some(code) = take_code(row)? else {
        out.push(NULL);
        return Ok(());
    };
    match (old, new) {
        (Type::Struct(old), Type::Struct(new)) => {
            put_code(out, code);
            fields(row, old, new, out)?;
        }
        (Type::Array(old), Type::Array(new)) => {
            put_code(out, code);
            (0..code).try_for_each(|_| value(row, old, new, out))?;
        }
        (Type::Map(key, old), Type::Map(_, new)) => {
            put_code(out, code);
            (0..code).try_for_each(|_| value(row, key, key, out).and_then(|()| value(row, old, new, out)))?;
        }
        (Type::String | Type::Varchar(_) | Type::Char(_) | Type::Binary, _) => put_bytes(out, take_bytes(row, code)?),
        (Type::Float, Type::Double) => put_code(out, f64::from(f32::from_bits(code as u32)).to_bits().into()),
        (Type::TinyInt | Type::SmallInt | Type::Int, Type::Double) => {
            put_code(out, (integer(code) as f64).to_bits().into());
        }
        (_, &Type::Decimal { scale, .. }) => {
            let old_scale = if let &Type::Decimal { scale, .. } = old { scale } else { 0 };
            let unscaled = integer(code).checked_mul(10_i128.pow(u32::from(scale - old_scale)));
            put_integer(out, unscaled.ok_or_else(super::damaged)?);
        }
        _ => put_code(out, code),
    }
    Ok(())
}
