//! Drops the fields of a footer whose type is not the one that Parquet gives their id.
//!
//! Some writers put private fields under ids that Parquet has since assigned. Thrift's own readers skip those, but the
//! `parquet` crate reads them as if they had the assigned type.

use super::thrift::{self, Kind, Value};

/// What Parquet defines a field to be.
#[derive(Clone, Copy)]
enum Field {
    /// Copied as it is.
    Plain(Kind),
    Struct(Fields),
    ListOf(Fields),
}

/// A struct's fields by id, from 1.
type Fields = &'static [Field];

const BOOLEAN: Field = Field::Plain(Kind::Boolean);
const INTEGER: Field = Field::Plain(Kind::Integer);
const BINARY: Field = Field::Plain(Kind::Binary);
const LIST: Field = Field::Plain(Kind::List);
const STRUCT: Field = Field::Plain(Kind::Struct);

const STATISTICS: Fields = &[
    BINARY, BINARY, INTEGER, INTEGER, BINARY, BINARY, BOOLEAN, BOOLEAN,
];
#[rustfmt::skip]
const COLUMN_METADATA: Fields = &[
    INTEGER, LIST, LIST, INTEGER, INTEGER, INTEGER, INTEGER, LIST, INTEGER, INTEGER,
    INTEGER, Field::Struct(STATISTICS), LIST, INTEGER, INTEGER,
];
const COLUMN_CHUNK: Fields = &[
    BINARY,
    INTEGER,
    Field::Struct(COLUMN_METADATA),
    INTEGER,
    INTEGER,
    INTEGER,
    INTEGER,
    STRUCT,
    BINARY,
];
const ROW_GROUP: Fields = &[
    Field::ListOf(COLUMN_CHUNK),
    INTEGER,
    INTEGER,
    LIST,
    INTEGER,
    INTEGER,
    INTEGER,
];
const FILE_METADATA: Fields = &[
    INTEGER,
    LIST,
    INTEGER,
    Field::ListOf(ROW_GROUP),
    LIST,
    BINARY,
    LIST,
    STRUCT,
    BINARY,
];

/// The footer with only the fields that are listed above. `None` if it is malformed.
pub fn without_private_fields(mut footer: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(footer.len());
    thrift::read_struct(&mut footer, |id, value| {
        copy_field(FILE_METADATA, id, value, &mut out)
    })?;
    out.push(0);
    Some(out)
}

fn copy_struct(fields: Fields, value: Value, out: &mut Vec<u8>) -> Option<()> {
    value.fields(|id, value| copy_field(fields, id, value, out))?;
    out.push(0);
    Some(())
}

fn copy_field(fields: Fields, id: i64, value: Value, out: &mut Vec<u8>) -> Option<()> {
    let position = usize::try_from(id).ok().and_then(|id| id.checked_sub(1));
    let defined = position.and_then(|position| fields.get(position));
    let Some(field) = defined.filter(|field| field.kind() == value.kind()) else {
        return value.skip();
    };
    value.write_header(id as u8, out);
    match *field {
        Field::Plain(_) => out.extend_from_slice(value.raw()?),
        Field::Struct(fields) => copy_struct(fields, value, out)?,
        Field::ListOf(fields) => {
            let mut items = Vec::new();
            let mut count = 0;
            value.items(|item| {
                count += 1;
                copy_struct(fields, item, &mut items)
            })?;
            thrift::write_struct_list_header(count, out);
            out.extend(items);
        }
    }
    Some(())
}

impl Field {
    fn kind(self) -> Kind {
        match self {
            Self::Plain(kind) => kind,
            Self::Struct(_) => Kind::Struct,
            Self::ListOf(_) => Kind::List,
        }
    }
}
