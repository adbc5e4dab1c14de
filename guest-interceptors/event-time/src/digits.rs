//! Writes an instant as a decimal number. Numbers of 9 to 16 digits are written without a loop, because the sandbox
//! checks its deadline in every iteration of a loop.

const EIGHT_DIGITS: i64 = 100_000_000;

#[derive(Default)]
pub struct Digits {
    usual: [[u8; 8]; 2],
    other: itoa::Buffer,
}

impl Digits {
    #[inline(always)]
    pub fn of(&mut self, number: i64) -> &str {
        if !(EIGHT_DIGITS..EIGHT_DIGITS * EIGHT_DIGITS).contains(&number) {
            return self.of_any(number);
        }
        let (high, low) = (spread((number / EIGHT_DIGITS) as u64), spread((number % EIGHT_DIGITS) as u64));
        self.usual = [high, low].map(|digits| (digits & 0x0f0f_0f0f_0f0f_0f0f | 0x3030_3030_3030_3030).to_le_bytes());
        let leading_zeros = high.trailing_zeros() as usize / 8;
        // SAFETY: the masks leave each byte between 0x30 and 0x3f, which is ASCII.
        unsafe { str::from_utf8_unchecked(&self.usual.as_flattened()[leading_zeros..]) }
    }

    #[cold]
    fn of_any(&mut self, number: i64) -> &str {
        self.other.format(number)
    }
}

/// Splits a number of eight digits into fours, then pairs, then one byte for each digit. The lowest byte holds the
/// first digit.
#[inline(always)]
fn spread(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    // Each multiplication and shift is a division, which is exact for numbers of this size.
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_of_four_digits_in_every_place_is_written_as_rust_writes_it() {
        let mut digits = Digits::default();
        for group in 0..=10_000_i64 {
            for factor in [1, 10_000, 100_000_000, 1_000_000_000_000, 1_0001_0001_0001, -1_0001_0001] {
                for number in [group * factor, group * factor - 1] {
                    assert_eq!(digits.of(number), number.to_string());
                }
            }
        }
    }
}
