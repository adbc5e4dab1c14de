//! A cursor that reads numbers, names and offsets as Joda-Time does. A method that returns `None` may have moved the
//! cursor.

#[derive(Clone, Copy)]
pub enum Spelling {
    /// A number of up to `digits` digits.
    Number {
        digits: usize,
    },
    Signed {
        digits: usize,
    },
    /// A two-digit year, in the hundred years that start at `earliest`. With `may_be_longer`, a number of any other
    /// length is the full year.
    ShortYear {
        earliest: i32,
        may_be_longer: bool,
    },
    /// The digits after a decimal point, read as thousandths.
    Fraction {
        digits: usize,
    },
    /// One of these names, or its first three letters. The value is the name's position, counted from 1.
    Name(&'static [&'static str]),
}

/// The text that has not been read yet.
pub struct Text<'a>(pub &'a str);

impl<'a> Text<'a> {
    /// Takes `word`, in any letter case, if the word comes next.
    pub fn word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len()).filter(|(next, _)| next.eq_ignore_ascii_case(word));
        split.map(|(_, rest)| self.0 = rest).is_some()
    }

    pub fn value(&mut self, spelling: Spelling) -> Option<i32> {
        match spelling {
            Spelling::Number { digits } => self.digits(digits).parse().ok(),
            Spelling::Signed { digits } => Some(self.sign().unwrap_or(1) * self.digits(digits).parse::<i32>().ok()?),
            Spelling::ShortYear { earliest, may_be_longer } => {
                let sign = if may_be_longer { self.sign() } else { None };
                let digits = self.digits(if may_be_longer { usize::MAX } else { 2 });
                let year: i32 = digits.parse().ok()?;
                match (sign, digits.len()) {
                    (None, 2) => Some(earliest + (year - earliest).rem_euclid(100)),
                    _ => may_be_longer.then_some(sign.unwrap_or(1) * year),
                }
            }
            Spelling::Fraction { digits } => {
                let digits = Some(self.digits(digits)).filter(|digits| !digits.is_empty())?;
                Some(digits.bytes().zip([100, 10, 1]).map(|(digit, worth)| i32::from(digit - b'0') * worth).sum())
            }
            Spelling::Name(names) => {
                let mut is_next = |name: &str| self.word(name) || name.get(..3).is_some_and(|short| self.word(short));
                names.iter().zip(1..).find_map(|(name, number)| is_next(name).then_some(number))
            }
        }
    }

    /// Reads `Z`, `+08`, `+0800` or `+08:00` as milliseconds east of UTC. Seconds and a fraction may follow the
    /// minutes.
    pub fn offset(&mut self) -> Option<i32> {
        if self.word("Z") {
            return Some(0);
        }
        let sign = self.sign()?;
        let mut millis = self.pair_below(24)? * 3_600_000;
        let has_colons = self.0.starts_with(':');
        for worth in [60_000, 1000] {
            if !(if has_colons { self.word(":") } else { self.is_at_digit() }) {
                return Some(sign * millis);
            }
            millis += self.pair_below(60)? * worth;
        }
        if if has_colons { self.word(".") || self.word(",") } else { self.is_at_digit() } {
            millis += self.value(Spelling::Fraction { digits: 3 })?;
        }
        Some(sign * millis)
    }

    fn is_at_digit(&self) -> bool {
        self.0.starts_with(|next: char| next.is_ascii_digit())
    }

    fn sign(&mut self) -> Option<i32> {
        [("+", 1), ("-", -1)].into_iter().find_map(|(mark, sign)| self.word(mark).then_some(sign))
    }

    fn digits(&mut self, most: usize) -> &'a str {
        let (digits, rest) = self.0.split_at(self.0.bytes().take(most).take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits
    }

    fn pair_below(&mut self, limit: i32) -> Option<i32> {
        Some(self.digits(2)).filter(|pair| pair.len() == 2)?.parse().ok().filter(|&number| number < limit)
    }
}
