//! The folder `_weir/schemas`, which has each schema that a table's Parquet files have been written with.
//!
//! The schemas are numbered, and each has evolved from the one before it. So the last can read every file of the table.
//! A schema is added by a rename that only one of two racing agents can win.

use anyhow::{Context, Result, anyhow};
use weir_core::ids::random_name;
use weir_parquet::schema::Schema;

use crate::envelope::{Envelope, Flaw};
use crate::store::{Access, Location, Store, Stores};

const ENVELOPE: Envelope = Envelope { magic: "weir-schema", format: 1 };

pub struct SchemaHistory<'a> {
    store: &'a dyn Store,
    pub folder: Location,
}

/// A schema of the table, and its number. The first has the number 1.
pub struct Numbered {
    pub number: u64,
    pub schema: Schema,
}

impl<'a> SchemaHistory<'a> {
    pub fn of(stores: &'a Stores, root: &Location) -> Self {
        Self { store: stores.of(root), folder: root.join("_weir/schemas") }
    }

    pub fn latest(&self) -> Result<Option<Numbered>> {
        let names = self.store.list(&self.folder)?;
        let Some(number) = names.iter().filter_map(|name| name.strip_prefix('.')?.parse().ok()).max() else {
            return Ok(None);
        };
        let file = self.file(number);
        let schema =
            decode(&self.store.read_whole(&file)?).with_context(|| format!("cannot read the schema {file}"))?;
        Ok(Some(Numbered { number, schema }))
    }

    /// Returns false if another agent has added a schema with this number first.
    pub fn add(&self, Numbered { number, schema }: &Numbered) -> Result<bool> {
        let (draft, file) = (self.folder.join(&format!(".draft-{}", random_name())), self.file(*number));
        let bytes = ENVELOPE.wrap(format!("{schema}\n").as_bytes());
        self.store.make_folder(&self.folder, Access::Everyone)?;
        match self.store.write_draft(&draft, bytes, || self.store.rename(&draft, &file)) {
            Err(_) if self.store.exists(&file)? => Ok(false),
            added => Ok(added.map(|()| true)?),
        }
    }

    fn file(&self, number: u64) -> Location {
        self.folder.join(&format!(".{number}"))
    }
}

fn decode(bytes: &[u8]) -> Result<Schema> {
    let text = ENVELOPE.open(bytes).map_err(|flaw| match flaw {
        Flaw::TooNew(format) => anyhow!("it has format {format}, which needs a newer Weir"),
        _ => anyhow!("it is damaged (help: remove it, and the agent records its own schema again)"),
    })?;
    Ok(str::from_utf8(text)?.parse()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn format_1_opens_whole() {
        let schema = super::decode(include_bytes!("../../../../../tests/samples/table-schema-v1")).unwrap();
        assert_eq!(schema.to_string(), "id BIGINT,\nattr STRUCT<area: STRING, time: TIMESTAMP>,\nextra STRING");
    }
}
