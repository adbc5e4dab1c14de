//! Says where each column's values come from.

use weir_core::config::{Invalid, Value};
use weir_parse::json::Path;

use super::TimeRules;
use crate::schema::{Field, Schema, Type, folded, identifier};

/// A place, other than the field of its own name, from which a column is filled.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Path(Path),
    Header(String),
}

impl Value for Source {
    const KIND: &'static str = "path or header";

    fn parse(text: &str) -> Result<Self, Invalid> {
        const HELP: &str = "write one path such as attr.uid, or one header such as %{offset}";
        let header = text.strip_prefix("%{").and_then(|rest| rest.strip_suffix('}'));
        if let Some(name) = header.filter(|name| !name.is_empty() && !name.contains('}')) {
            return Ok(Self::Header(name.to_owned()));
        }
        match Path::parse_list(text).as_deref() {
            Ok([path]) if !text.contains('%') => Ok(Self::Path(path.clone())),
            _ => Err(Invalid::new(format!("{text:?} is neither a path nor a header"), HELP)),
        }
    }
}

/// How events become rows, whatever the schema is.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    /// The columns that are not filled from the field of their own name.
    pub sources: Vec<(String, Source)>,
    /// The name of the column that keeps the rest of each event.
    pub extra: Option<String>,
    /// Whether a value that does not fit becomes a null. Otherwise its event is refused.
    pub keeps_mismatches: bool,
    pub times: TimeRules,
}

impl Mapping {
    /// The mapping of a sink that sets no key.
    pub fn usual(times: TimeRules) -> Self {
        Self { sources: Vec::new(), extra: Some("extra".to_owned()), keeps_mismatches: false, times }
    }

    /// Adds to a declared schema the columns that this mapping fills and that the schema lacks.
    pub fn complete(&self, declared: &Schema) -> Result<Schema, Invalid> {
        let mut schema = declared.clone();
        for name in self.sources.iter().map(|(name, _)| name).chain(&self.extra) {
            if name.is_empty() || *name != identifier(name) {
                return Err(Invalid::new(format!("{name:?} cannot name a column"), "use letters, digits and _"));
            }
            schema.columns.extend(schema.position(name).is_none().then(|| Field::new(name, Type::String)));
        }
        for Field { name, r#type, .. } in &schema.columns {
            let source = self.source_of(name);
            if self.is_extra(name) && (*r#type != Type::String || source.is_some()) {
                let cause = format!("the column {name} keeps the fields that no other column holds, so it is a STRING");
                return Err(Invalid::new(cause, "set parquet.extra to another name, such as rest"));
            }
            if matches!(source, Some(Source::Header(_))) && r#type.is_nested() {
                let cause = format!("a header cannot fill the column {name}, which is {}", r#type);
                return Err(Invalid::new(cause, "declare the column as STRING"));
            }
        }
        Ok(schema)
    }

    pub(super) fn source_of(&self, column: &str) -> Option<&Source> {
        self.sources.iter().find(|(name, _)| folded(name) == folded(column)).map(|(_, source)| source)
    }

    pub(super) fn is_extra(&self, column: &str) -> bool {
        self.extra.as_ref().is_some_and(|name| folded(name) == folded(column))
    }
}
