//! Converts the text of one value to a plain type. Quotes make no difference: `"7"` fills an `INT`, and `7` a `STRING`.

use std::fmt::LowerExp;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::number::Decimal;
use super::time::TimeReader;
use crate::row::{put_bytes, put_code, put_integer};
use crate::schema::Type;

/// Why a value does not fit, in words that follow "the value". It never quotes the value, because it is logged.
pub type Misfit = &'static str;

const NOT_A_NUMBER: Misfit = "is not a number";
const OUT_OF_RANGE: Misfit = "is out of that type's range";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// The value is finer than its type, as nanoseconds are. The column gets what it can hold, and `extra` the value.
    Rounded,
}

impl Fit {
    pub fn exact_if(is_exact: bool) -> Self {
        if is_exact { Self::Exact } else { Self::Rounded }
    }
}

/// Appends the value to the row. After an error, nothing has been appended.
#[inline]
pub fn put(row: &mut Vec<u8>, text: &[u8], r#type: &Type, times: &mut TimeReader) -> Result<Fit, Misfit> {
    if matches!(r#type, Type::String) {
        put_bytes(row, text);
        return Ok(Fit::Exact);
    }
    convert(row, text, r#type, times)
}

fn convert(row: &mut Vec<u8>, text: &[u8], r#type: &Type, times: &mut TimeReader) -> Result<Fit, Misfit> {
    let mut fit = Fit::Exact;
    match *r#type {
        Type::Date => put_integer(row, noting(times.date(text)?, &mut fit).into()),
        Type::Timestamp => put_integer(row, noting(times.timestamp(text)?, &mut fit).into()),
        Type::Float => put_code(row, noting(float::<f32>(text, 6)?, &mut fit).to_bits().into()),
        Type::Double => put_code(row, noting(float::<f64>(text, 15)?, &mut fit).to_bits().into()),
        Type::Boolean => put_integer(row, boolean(text)?.into()),
        Type::TinyInt => put_integer(row, integer(text, 8)?),
        Type::SmallInt => put_integer(row, integer(text, 16)?),
        Type::Int => put_integer(row, integer(text, 32)?),
        Type::BigInt => put_integer(row, integer(text, 64)?),
        Type::Decimal { precision, scale } => put_integer(row, decimal(text, precision, scale)?),
        Type::Varchar(most) | Type::Char(most) if String::from_utf8_lossy(text).chars().count() > most.into() => {
            return Err("is too long");
        }
        Type::String | Type::Varchar(_) | Type::Char(_) => put_bytes(row, text),
        Type::Binary => put_bytes(row, &BASE64_STANDARD.decode(text).map_err(|_| "is not base64")?),
        Type::Array(_) => return Err("is not an array"),
        Type::Map(..) | Type::Struct(_) => return Err("is not an object"),
    }
    Ok(fit)
}

fn noting<T>((value, fit): (T, Fit), noted: &mut Fit) -> T {
    *noted = fit;
    value
}

/// Change streams write MySQL's booleans as 0 and 1.
fn boolean(text: &[u8]) -> Result<bool, Misfit> {
    match text {
        _ if text == b"1" || text.eq_ignore_ascii_case(b"true") => Ok(true),
        _ if text == b"0" || text.eq_ignore_ascii_case(b"false") => Ok(false),
        _ => Err("is neither true nor false"),
    }
}

fn integer(text: &[u8], bits: u32) -> Result<i128, Misfit> {
    let number = Decimal::parse(text).ok_or(NOT_A_NUMBER)?.scaled(0).ok_or(OUT_OF_RANGE)?;
    match number.value >> (bits - 1) {
        0 | -1 if number.is_exact => Ok(number.value),
        0 | -1 => Err("has a fraction"),
        _ => Err(OUT_OF_RANGE),
    }
}

fn decimal(text: &[u8], precision: u8, scale: u8) -> Result<i128, Misfit> {
    let number = Decimal::parse(text).ok_or(NOT_A_NUMBER)?.scaled(scale.into());
    let number = number.filter(|it| it.value.abs() < 10_i128.pow(precision.into())).ok_or(OUT_OF_RANGE)?;
    if number.is_exact { Ok(number.value) } else { Err("has more decimal places") }
}

/// A value is exact if its digits can be had back from the float. That is sure for up to `sure_digits` of them.
fn float<F: FromStr + LowerExp + Into<f64> + Copy>(text: &[u8], sure_digits: usize) -> Result<(F, Fit), Misfit> {
    let float: F = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(NOT_A_NUMBER)?;
    let Some(number) = Decimal::parse(text) else {
        let is_named = matches!(text, b"NaN" | b"Infinity" | b"-Infinity");
        return if is_named { Ok((float, Fit::Exact)) } else { Err(NOT_A_NUMBER) };
    };
    let size = float.into().abs();
    if number.len() <= sure_digits && (f64::from(f32::MIN_POSITIVE)..f64::INFINITY).contains(&size) {
        return Ok((float, Fit::Exact));
    }
    let digits = number.significant();
    if size.is_infinite() || (size == 0.0 && !digits.is_empty()) {
        return Err(OUT_OF_RANGE);
    }
    let has_digits = |text: String| Decimal::parse(text.as_bytes()).is_some_and(|it| it.significant() == digits);
    match has_digits(format!("{float:e}")) || has_digits(format!("{float:.*e}", digits.len().clamp(1, 800) - 1)) {
        true => Ok((float, Fit::Exact)),
        // A long integer is an id, and the nearest float would be another id.
        false if number.is_integer() => Err("has more digits than that type holds"),
        false => Ok((float, Fit::Rounded)),
    }
}

/// Whether a string's escapes have half of a surrogate pair, which UTF-8 cannot hold.
pub fn has_lone_surrogate(mut quoted: &[u8]) -> bool {
    let units = std::iter::from_fn(|| {
        let (unit, length) = match quoted {
            [] => return None,
            [b'\\', b'u', digits @ ..] => (u16::from_str_radix(str::from_utf8(digits.get(..4)?).ok()?, 16).ok()?, 6),
            [b'\\', _, ..] => (0, 2),
            _ => (0, 1),
        };
        quoted = &quoted[length..];
        Some(unit)
    });
    char::decode_utf16(units).any(|character| character.is_err())
}
