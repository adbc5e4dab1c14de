//! Remembers which headers seldom repeat a value, such as times and ids, so that the dictionary can skip its lookups.
//!
//! A wrong guess costs only speed, since the contract allows a dictionary to hold duplicates.

use crate::batch::Column;

/// A batch with fewer events is too small a sample to judge a header by.
const ENOUGH_EVENTS: usize = 256;
/// For how many batches lookups are skipped. The next batch uses lookups again, to see whether values now repeat.
const BATCHES: u8 = 15;

/// Each header of the last batch that seldom repeats, with the number of batches for which lookups are still skipped.
#[derive(Default)]
pub(crate) struct Cardinality(Vec<(String, u8)>);

impl Cardinality {
    pub fn seldom_repeats(&self, name: &str) -> bool {
        self.batches_left(name).is_some()
    }

    /// Updates the guesses from the columns that the guest wrote for a batch.
    pub fn note(&mut self, columns: &[Column]) {
        let finding = |Column { name, values, codes }: &Column| {
            let is_varied = codes.len() >= ENOUGH_EVENTS && values.len() * 16 >= codes.len() * 15;
            let batches = self.batches_left(name).map_or(if is_varied { BATCHES } else { 0 }, |left| left - 1);
            (batches > 0).then(|| (name.clone(), batches))
        };
        self.0 = columns.iter().filter_map(finding).collect();
    }

    fn batches_left(&self, name: &str) -> Option<u8> {
        self.0.iter().find(|(known, _)| known == name).map(|&(_, left)| left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dictionary::Dictionary;

    /// Encodes a batch that cycles through `distinct` values, and returns the size of its dictionary.
    fn values(cardinality: &mut Cardinality, distinct: usize) -> usize {
        let mut dictionary = Dictionary::for_events(500, cardinality.seldom_repeats("id"));
        let texts: Vec<_> =
            (0..500).map(|event| format!("{:0width$}", event % distinct, width = distinct % 20)).collect();
        let codes = texts.iter().map(|text| dictionary.code(text.as_bytes())).collect();
        let columns = [Column { name: "id".into(), values: dictionary.into_values(), codes }];
        assert!(texts.iter().enumerate().all(|(event, text)| columns[0].value(event) == Some(text)));
        cardinality.note(&columns);
        columns[0].values.len()
    }

    #[test]
    fn a_header_that_starts_to_repeat_soon_shares_codes_again() {
        let mut cardinality = Cardinality::default();
        assert_eq!([10, 10, 500].map(|distinct| values(&mut cardinality, distinct)), [10, 10, 500]);
        assert!((1..=BATCHES).all(|distinct| values(&mut cardinality, distinct.into()) == 500));
        assert_eq!([10, 10].map(|distinct| values(&mut cardinality, distinct)), [10, 10]);
    }
}
