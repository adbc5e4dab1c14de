//! An agent's properties file, which a test edits key by key. Give keys without the agent's name, which is `a1`.

use std::fmt::{self, Display};

#[derive(Clone)]
pub struct Config {
    lines: Vec<String>,
}

impl Config {
    pub fn parse(text: &str) -> Self {
        Self { lines: text.lines().map(str::to_owned).collect() }
    }

    pub fn set(&mut self, key: &str, value: impl Display) -> &mut Self {
        let line = format!("a1.{key} = {value}");
        match self.index_of(key) {
            Some(index) => self.lines[index] = line,
            None => self.lines.push(line),
        }
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.lines[self.index_of(key)?].split_once('=')?.1.trim())
    }

    /// Sets a key of the source `r1`.
    pub fn source(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.set(&format!("sources.r1.{key}"), value)
    }

    /// Sets a key of the interceptor `r1.i1`.
    pub fn guest(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.source(&format!("interceptors.i1.{key}"), value)
    }

    /// Sets a key under `hdfs.` of the sink `k1`.
    pub fn sink(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.set(&format!("sinks.k1.hdfs.{key}"), value)
    }

    /// Removes every key that starts with `prefix`.
    pub fn remove(&mut self, prefix: &str) -> &mut Self {
        self.lines.retain(|line| !line.starts_with(&format!("a1.{prefix}")));
        self
    }

    /// Gives the component `to` the keys of `from`, as in `copy("sinks.k1", "sinks.k2")`.
    pub fn copy(&mut self, from: &str, to: &str) -> &mut Self {
        let from = format!("a1.{from}.");
        let keys = self.lines.iter().filter_map(|line| line.strip_prefix(&from));
        let copies: Vec<_> = keys.map(|rest| format!("a1.{to}.{rest}")).collect();
        self.lines.extend(copies);
        self
    }

    /// The number of the line that sets the key, counted from 1 as in Weir's error messages.
    pub fn line_of(&self, key: &str) -> usize {
        self.index_of(key).unwrap() + 1
    }

    fn index_of(&self, key: &str) -> Option<usize> {
        self.lines.iter().position(|line| line.split('=').next().unwrap().trim().strip_prefix("a1.") == Some(key))
    }
}

impl Display for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}
