//! The changes of schema after which a table's older files can still be read with its new columns.

use super::{Field, Schema, Type, position};

impl Schema {
    /// The schema that a table of this schema gets when `wanted` is declared for it. The error says how `wanted` would
    /// break readers.
    ///
    /// Known columns keep their order and spelling, and new columns come last, because Impala finds columns by place.
    pub fn evolve(&self, wanted: &Self) -> Result<Self, String> {
        evolve_fields(&self.columns, &wanted.columns, "").map(|columns| Self { columns })
    }

    /// The first column that is stored differently in `later`, which has evolved from this schema.
    pub fn first_widened<'a>(&'a self, later: &Self) -> Option<&'a Field> {
        let pairs = self.columns.iter().zip(&later.columns);
        pairs.filter(|(old, new)| is_widened(&old.r#type, &new.r#type)).map(|(old, _)| old).next()
    }
}

impl Type {
    /// Whether a column of this plain type can read every value of `other`.
    pub fn holds(&self, other: &Self) -> bool {
        self == other || holds_all(self, other)
    }
}

fn evolve_fields(known: &[Field], wanted: &[Field], parent: &str) -> Result<Vec<Field>, String> {
    let (mut fields, mut is_known) = (Vec::new(), vec![false; wanted.len()]);
    for old in known {
        let path = format!("{parent}{}", old.name);
        let index = position(wanted, &old.name).ok_or_else(|| format!("the column {path} is missing"))?;
        let r#type = evolve(&old.r#type, &wanted[index].r#type, &path)?;
        fields.push(Field { name: old.name.clone(), r#type, comment: wanted[index].comment.clone() });
        is_known[index] = true;
    }
    fields.extend(wanted.iter().zip(is_known).filter(|(_, is_known)| !is_known).map(|(new, _)| new.clone()));
    Ok(fields)
}

fn evolve(old: &Type, new: &Type, path: &str) -> Result<Type, String> {
    Ok(match (old, new) {
        (Type::Struct(old), Type::Struct(new)) => Type::Struct(evolve_fields(old, new, &format!("{path}."))?),
        (Type::Array(old), Type::Array(new)) => Type::Array(evolve(old, new, &format!("{path}[]"))?.into()),
        (Type::Map(key, old), Type::Map(new_key, new)) if key == new_key => {
            Type::Map(key.clone(), evolve(old, new, &format!("{path}[]"))?.into())
        }
        _ if new.holds(old) => new.clone(),
        (Type::BigInt, Type::Double) => {
            return Err(format!(
                "the column {path} would change from BIGINT to DOUBLE, which rounds. DECIMAL(38,10) does not"
            ));
        }
        _ => return Err(format!("the column {path} would change from {old} to {new}")),
    })
}

/// Whether every value of `narrow` is also a value of `wide`.
fn holds_all(wide: &Type, narrow: &Type) -> bool {
    use Type::{BigInt, Char, Decimal, Double, Float, Int, SmallInt, String, TinyInt, Varchar};
    match (narrow, wide) {
        (TinyInt, SmallInt) | (TinyInt | SmallInt, Int) | (TinyInt | SmallInt | Int, BigInt) => true,
        (TinyInt | SmallInt | Int | Float, Double) | (Varchar(_) | Char(_), String) => true,
        (TinyInt | SmallInt | Int | BigInt, &Decimal { precision, scale }) => {
            precision - scale >= if *narrow == BigInt { 19 } else { 10 }
        }
        (Varchar(old), Varchar(new)) => old <= new,
        (&Decimal { precision, scale }, &Decimal { precision: new_precision, scale: new_scale }) => {
            scale <= new_scale && precision - scale <= new_precision - new_scale
        }
        _ => false,
    }
}

fn is_widened(old: &Type, new: &Type) -> bool {
    match (old, new) {
        (Type::Struct(old), Type::Struct(new)) => old.iter().zip(new).any(|it| is_widened(&it.0.r#type, &it.1.r#type)),
        (Type::Array(old), Type::Array(new)) | (Type::Map(_, old), Type::Map(_, new)) => is_widened(old, new),
        (Type::Decimal { scale, .. }, Type::Decimal { scale: new_scale, .. }) => scale != new_scale,
        _ => old != new && matches!(new, Type::BigInt | Type::Double | Type::Decimal { .. }),
    }
}
