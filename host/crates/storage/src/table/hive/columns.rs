//! Translates between a Parquet sink's schema and the columns of its Hive table.

use anyhow::{Result, anyhow, bail, ensure};
use weir_parquet::schema::{Field, Schema, Type};

use super::formats::FileFormat;
use crate::hive::{Column, Table};

/// The metastore's database holds no longer comment.
const MAX_COMMENT_BYTES: usize = 255;

/// The schema that a table declares. Its partition columns are left out, since folders hold their values.
pub fn schema_of(table: &Table) -> Result<Schema> {
    let class = table.input_format();
    ensure!(FileFormat::Parquet.is_read_by(class), "it is not stored as Parquet, but is read by {class:?}");
    let field = |Column { name, r#type, .. }: &Column| match r#type.parse() {
        Ok(r#type) => Ok(Field::new(name, r#type)),
        Err(_) => Err(anyhow!("Weir cannot write the column {name}, which is {type}")),
    };
    let schema = Schema { columns: table.columns().iter().map(field).collect::<Result<_>>()? };
    // Parsing applies the limits of a whole schema.
    schema.to_string().parse().map_err(|error: weir_parquet::schema::SchemaError| anyhow!(error.cause))
}

/// The columns that a table needs in order to read files of this schema too. What the table has keeps its place, its
/// comment and at least its width. A column that has a partition column's name is left out, as Hive demands.
pub fn merged(mut columns: Vec<Column>, schema: &Schema, partition_keys: &[String]) -> Result<Vec<Column>> {
    for Field { name, r#type, comment } in &schema.columns {
        let name = name.to_lowercase();
        if partition_keys.contains(&name) {
            continue;
        }
        // The metastore cannot quote the name of a struct's field.
        let Ok(own) = r#type.for_metastore().parse::<Type>() else {
            bail!("the column {name} has a field whose name Hive cannot hold (help: use letters, digits and _)");
        };
        let Some(column) = columns.iter_mut().find(|column| column.name.to_lowercase() == name) else {
            let comment = comment.as_ref().map(|it| it[..it.floor_char_boundary(MAX_COMMENT_BYTES)].to_owned());
            columns.push(Column { name, r#type: own.for_metastore(), comment });
            continue;
        };
        let known = column.r#type.parse::<Type>().ok();
        let Some(both) = known.as_ref().and_then(|known| union(known, &own)) else {
            bail!(
                "its column {name} is {}, and the sink writes {} (help: change the column in Hive or in the schema)",
                column.r#type,
                own.for_metastore()
            );
        };
        if Some(&both) != known.as_ref() {
            column.r#type = both.for_metastore();
        }
    }
    Ok(columns)
}

/// Undoes the changes that [`merged`] has made inside the structs, arrays and maps that were `known`.
pub fn without_nested_changes(known: &[Column], mut merged: Vec<Column>) -> Vec<Column> {
    let nested = merged.iter_mut().zip(known).filter(|(_, known)| known.r#type.contains('<'));
    nested.for_each(|(column, known)| column.clone_from(known));
    merged
}

/// The type that reads both, if there is one.
fn union(known: &Type, own: &Type) -> Option<Type> {
    Some(match (known, own) {
        (Type::Struct(known), Type::Struct(own)) => {
            let mut fields = known.clone();
            for field in own {
                match fields.iter_mut().find(|known| known.name.to_lowercase() == field.name) {
                    Some(known) => known.r#type = union(&known.r#type, &field.r#type)?,
                    None => fields.push(field.clone()),
                }
            }
            Type::Struct(fields)
        }
        (Type::Array(known), Type::Array(own)) => Type::Array(union(known, own)?.into()),
        (Type::Map(key, known), Type::Map(own_key, own)) if key == own_key => {
            Type::Map(key.clone(), union(known, own)?.into())
        }
        _ if known.holds(own) => known.clone(),
        _ if own.holds(known) => own.clone(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(known: &[(&str, &str)], schema: &str) -> Result<String> {
        let known = known.iter().map(|(name, r#type)| Column::new(name, r#type)).collect();
        let columns = merged(known, &schema.parse().unwrap(), &["dt".to_owned()])?;
        Ok(Vec::from_iter(columns.iter().map(|it| format!("{} {}", it.name, it.r#type))).join(", "))
    }

    #[test]
    fn a_table_gains_columns_fields_and_width_and_loses_nothing() {
        let known =
            [("u", "uniontype<int>"), ("s", "array<struct<b:int,Old:int>>"), ("n", "bigint"), ("k", "struct<A:int>")];
        let merged = merge(&known, "New DATE, DT STRING, N INT, s ARRAY<STRUCT<a: INT, B: BIGINT>>, k STRUCT<a: INT>");
        let expected = "u uniontype<int>, s array<struct<b:bigint,old:int,a:int>>, n bigint, k struct<A:int>, new date";
        assert_eq!(merged.unwrap(), expected);
    }

    #[test]
    fn a_type_that_cannot_be_reconciled_or_written_is_refused() {
        let error = |known, schema| merge(&[("a", known)], schema).unwrap_err().to_string();
        assert!(error("struct<x:string>", "a STRUCT<x: INT>").contains("is struct<x:string>, and the sink writes"));
        assert!(error("uniontype<int>", "a INT").contains("its column a is uniontype<int>"));
        assert!(error("int", "b STRUCT<`x-y`: INT>").contains("a field whose name Hive cannot hold"));
    }
}
