//! Reads a component's keys under the Kafka client's prefix, by the names that the Java client gives them.

use weir_core::config::{Invalid, Section, Value};

#[derive(Clone, Copy)]
pub enum Role {
    Consumer,
    /// Holds the default of `acks`.
    Producer(&'static str),
}

impl Role {
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Consumer => "kafka.consumer.",
            Self::Producer(_) => "kafka.producer.",
        }
    }
}

pub struct Keys<'a> {
    pub section: &'a mut Section,
    /// Such as `kafka.consumer.`.
    pub prefix: &'a str,
}

impl Keys<'_> {
    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Returns the whole key, as it is written in the configuration file.
    pub fn full(&self, name: &str) -> String {
        self.section.full_key(&self.key(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.section.has(&self.key(name))
    }

    pub fn get<T: Value>(&mut self, name: &str, meaning: &'static str) -> Option<T> {
        self.section.optional(&self.key(name), "", meaning)
    }

    pub fn flag(&mut self, name: &str, meaning: &'static str) -> bool {
        self.section.flag(&self.key(name), false, meaning)
    }

    pub fn ignore(&mut self, names: &[&str], why: &'static str) {
        for name in names {
            self.section.ignore(&[&self.key(name)], why);
        }
    }

    pub fn error(&mut self, name: &str, what: Invalid) {
        self.section.error(&self.key(name), what);
    }

    pub fn warn(&mut self, name: &str, what: Invalid) {
        self.section.warn(&self.key(name), what);
    }
}
