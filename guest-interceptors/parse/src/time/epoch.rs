//! Numbers that count from the epoch. They are read as decimals, so no digit is lost to a float.

use super::cursor::Cursor;

/// What an epoch number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// As Unix tools write.
    Seconds,
    /// As Java and JavaScript write.
    Millis,
    /// As databases write.
    Micros,
    /// As Go writes.
    Nanos,
}

impl Unit {
    /// Right for every time from 1973 to 5138.
    fn by_size(whole_digits: i64) -> Self {
        match whole_digits {
            ..=11 => Self::Seconds,
            12..=14 => Self::Millis,
            15..=17 => Self::Micros,
            _ => Self::Nanos,
        }
    }

    /// The power of ten that gives milliseconds.
    fn scale(self) -> i64 {
        match self {
            Self::Seconds => 3,
            Self::Millis => 0,
            Self::Micros => -3,
            Self::Nanos => -6,
        }
    }
}

/// Reads a number, which may have a sign, a fraction and an exponent, as an instant.
///
/// With no unit, its size decides: up to 11 digits are seconds, 14 milliseconds, 17 microseconds,
/// and more are nanoseconds. It rounds towards zero, and saturates where it would overflow.
#[inline]
pub fn read_epoch(text: &[u8], unit: Option<Unit>) -> Option<i64> {
    read_epoch_fast(text, unit).or_else(|| read_decimal(text, unit))
}

/// [`read_epoch`] for a plain integer of the usual size, with no loop and no call. It reads no other number.
#[inline(always)]
pub fn read_epoch_fast(text: &[u8], unit: Option<Unit>) -> Option<i64> {
    let number = integer_fast(text)?;
    Some(match unit.unwrap_or(Unit::by_size(text.len() as i64)) {
        Unit::Seconds => number.saturating_mul(1000),
        Unit::Millis => number,
        Unit::Micros => number / 1000,
        Unit::Nanos => number / 1_000_000,
    })
}

/// Nine to sixteen digits that do not start with 0, read eight at a time.
#[inline(always)]
fn integer_fast(text: &[u8]) -> Option<i64> {
    if !(9..=16).contains(&text.len()) || text[0] == b'0' {
        return None;
    }
    let values = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes) ^ 0x3030_3030_3030_3030;
    // The shift drops the digits that the two words share, and brings in leading zeros.
    let high = values(text.first_chunk()?) << (8 * (16 - text.len()));
    Some(eight_digits(high)? * 100_000_000 + eight_digits(values(text.last_chunk()?))?)
}

/// Joins a byte for each digit, with the first digit lowest, into pairs, then fours, then one number.
#[inline]
fn eight_digits(digits: u64) -> Option<i64> {
    if (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours & 0xffff) * 10_000 + (fours >> 32)) as i64)
}

fn read_decimal(text: &[u8], unit: Option<Unit>) -> Option<i64> {
    let mut cursor = Cursor(text);
    let negative = cursor.take(b"+-") == Some(b'-');
    let mut decimal = Decimal::default();
    decimal.read_digits(&mut cursor)?;
    let mut whole_digits = decimal.significant;
    if cursor.take(b".").is_some() {
        let len = decimal.read_digits(&mut cursor)?;
        whole_digits = decimal.significant - len;
    }
    if cursor.take(b"eE").is_some() {
        let sign = if cursor.take(b"+-") == Some(b'-') { -1 } else { 1 };
        whole_digits += sign * i64::from(cursor.number(1, 4)?);
    }
    if !cursor.is_done() {
        return None;
    }
    let unit = unit.unwrap_or(Unit::by_size(whole_digits));
    let millis = decimal.first_digits(whole_digits + unit.scale());
    Some(if negative { -millis } else { millis })
}

/// The digits of a number from its first that is not 0, with no decimal point.
#[derive(Default)]
struct Decimal {
    /// The first [`Decimal::KEPT`] of them.
    leading: i64,
    significant: i64,
}

impl Decimal {
    const KEPT: i64 = 18;

    /// Appends one digit or more, and says how many.
    #[inline]
    fn read_digits(&mut self, cursor: &mut Cursor) -> Option<i64> {
        let mut len = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = cursor.0 {
            if self.significant < Self::KEPT {
                self.leading = self.leading * 10 + i64::from(digit - b'0');
            }
            self.significant += i64::from(self.leading != 0);
            cursor.0 = rest;
            len += 1;
        }
        (len > 0).then_some(len)
    }

    /// The first `count` digits as a number, filled up with zeros.
    #[inline]
    fn first_digits(&self, count: i64) -> i64 {
        let power = |exponent: i64| 10_i64.saturating_pow(exponent.min(Self::KEPT + 1) as u32);
        match count - self.significant.min(Self::KEPT) {
            0 => self.leading,
            more @ 1.. => self.leading.saturating_mul(power(more)),
            fewer => self.leading / power(-fewer),
        }
    }
}
