//! The rules under the keys `rule.<n>.`, which choose the header's value. The rule with the lowest number that holds
//! wins.

use std::collections::BTreeMap;

use weir_parse::Condition;
use weir_sdk::SettingError;

/// The rules, in the order in which they are tried.
pub struct Rules(Vec<Rule>);

struct Rule {
    number: u32,
    condition: Condition,
    value: Option<String>,
}

impl Rules {
    /// Builds the rules from their keys, which are given without the prefix `rule.`.
    pub fn new(keys: &BTreeMap<String, String>) -> Result<Self, SettingError> {
        let mut rules = Vec::<Rule>::new();
        for (name, text) in keys {
            let key = format!("rule.{name}");
            let unknown = || {
                SettingError::new(&key, "no such setting")
                    .help("write rule.<n>.equals, contains, matches or value, where <n> is a number such as 1")
            };
            let (digits, part) = name.split_once('.').ok_or_else(unknown)?;
            let number: u32 = digits.parse().map_err(|_| unknown())?;
            let at = rules.binary_search_by_key(&number, |rule| rule.number).unwrap_or_else(|at| {
                rules.insert(at, Rule { number, condition: Condition::default(), value: None });
                at
            });
            match part {
                "equals" => rules[at].condition.equals(&key, text)?,
                "contains" => rules[at].condition.contains(&key, text)?,
                "matches" => rules[at].condition.matches(&key, text)?,
                "value" => rules[at].value = Some(text.clone()),
                _ => return Err(unknown()),
            }
        }
        rules.iter().try_for_each(Rule::check)?;
        Ok(Self(rules))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn choose(&mut self, value: &[u8]) -> Option<&str> {
        self.0.iter_mut().find_map(|rule| rule.value.as_deref().filter(|_| rule.condition.holds(value)))
    }
}

impl Rule {
    fn check(&self) -> Result<(), SettingError> {
        let (number, key) = (self.number, format!("rule.{}.value", self.number));
        if self.value.is_none() {
            return Err(SettingError::new(&key, "it is required").help("say what the header gets if the rule holds"));
        }
        if self.condition.is_empty() {
            return Err(SettingError::new(&key, "the rule has no test")
                .help(format_args!("set rule.{number}.equals, contains or matches, or make this value the default")));
        }
        Ok(())
    }
}
