//! Reads numbers as the decimals that they are, so that a digit is never lost unnoticed.

/// A number in JSON's syntax.
pub struct Decimal<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: Option<i64>,
}

/// A number times a power of ten, rounded towards zero.
pub struct Scaled {
    pub value: i128,
    pub is_exact: bool,
}

fn digits<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    text.split_off(..text.iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|digits| !digits.is_empty())
}

fn take(text: &mut &[u8], bytes: &[u8]) -> bool {
    text.first().is_some_and(|first| bytes.contains(first)) && text.split_off_first().is_some()
}

impl<'a> Decimal<'a> {
    /// A text with leading zeros, such as a postal code, is not a number.
    pub fn parse(mut text: &'a [u8]) -> Option<Self> {
        let text = &mut text;
        let (is_negative, whole) = (take(text, b"-"), digits(text).filter(|it| it.len() == 1 || it[0] != b'0')?);
        let fraction = if take(text, b".") { digits(text)? } else { &[] };
        let mut exponent = None;
        if take(text, b"eE") {
            let sign = if text.starts_with(b"-") { -1 } else { 1 };
            take(text, b"+-");
            let add = |sum: i64, digit: &u8| (sum * 10 + i64::from(digit - b'0')).min(1 << 40);
            exponent = Some(sign * digits(text)?.iter().fold(0, add));
        }
        text.is_empty().then_some(Self { is_negative, whole, fraction, exponent })
    }

    /// Whether the number is written with neither a fraction nor an exponent.
    pub fn is_integer(&self) -> bool {
        self.fraction.is_empty() && self.exponent.is_none()
    }

    /// The number times ten to the power of `scale`. `None` if that has over 38 digits.
    pub fn scaled(&self, scale: i64) -> Option<Scaled> {
        const LIMIT: u128 = 10_u128.pow(37);
        let (mut wanted, mut value, mut is_exact) = (self.point() + scale, 0_u128, true);
        for &digit in self.whole.iter().chain(self.fraction) {
            if wanted > 0 {
                value = (value < LIMIT).then(|| value * 10 + u128::from(digit - b'0'))?;
                wanted -= 1;
            } else {
                is_exact &= digit == b'0';
            }
        }
        while wanted > 0 && value > 0 {
            value = (value < LIMIT).then(|| value * 10)?;
            wanted -= 1;
        }
        let value = value.cast_signed();
        Some(Scaled { value: if self.is_negative { -value } else { value }, is_exact })
    }

    /// How many digits come before the decimal point, once the exponent is applied.
    pub fn point(&self) -> i64 {
        self.whole.len() as i64 + self.exponent.unwrap_or(0)
    }

    /// How many digits are written.
    pub fn len(&self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    /// The digits, without zeros at either end.
    pub fn significant(&self) -> String {
        String::from_utf8_lossy(&[self.whole, self.fraction].concat()).trim_matches('0').to_owned()
    }
}
