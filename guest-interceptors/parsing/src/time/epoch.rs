//! Reads numbers that count from the epoch. The numbers are read as decimals, so no digit is lost to floating point.

use super::cursor::Cursor;

/// The unit of an epoch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Seconds, as Unix tools write.
    Seconds,
    /// Milliseconds, as Java and JavaScript write.
    Millis,
    /// Microseconds, as databases write.
    Micros,
    /// Nanoseconds, as Go writes.
    Nanos,
}

impl Unit {
    /// Guesses the unit from the number of digits. The guess is right for every time from 1973 to 5138.
    fn by_size(whole_digits: i64) -> Self {
        match whole_digits {
            ..=11 => Self::Seconds,
            12..=14 => Self::Millis,
            15..=17 => Self::Micros,
            _ => Self::Nanos,
        }
    }

    /// Returns the power of ten that converts the unit to milliseconds.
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
/// If no unit is given, the number's size decides: up to 11 digits are seconds, up to 14 are milliseconds, up to 17 are
/// microseconds, and more are nanoseconds. The result is rounded towards zero, and saturates instead of overflowing.
#[inline]
pub fn read_epoch(text: &[u8], unit: Option<Unit>) -> Option<i64> {
    read_epoch_fast(text, unit).or_else(|| read_decimal(text, unit))
}

/// The fast path of [`read_epoch`], with no loop and no call. Returns `None` for anything but a plain integer of 9 to
/// 16 digits.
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

/// Parses 9 to 16 digits that do not start with 0, eight digits at a time.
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

/// Converts eight digits to a number, by joining them into pairs, then fours, then eights. Each byte holds the value of
/// one digit, and the lowest byte holds the first digit.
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

/// The significant digits of a number, without its leading zeros or its decimal point.
#[derive(Default)]
struct Decimal {
    /// The value of the first [`Decimal::KEPT`] significant digits.
    leading: i64,
    significant: i64,
}

impl Decimal {
    const KEPT: i64 = 18;

    /// Reads one or more digits, and returns how many were read.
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

    /// Returns the first `count` digits as a number, padded on the right with zeros.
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
