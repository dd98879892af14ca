//! Columns and their types, and finding one by its name.

use std::collections::BTreeMap;

use arrow_schema::DataType;

/// A column of a table, or a field of a struct.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub physical_name: String,
    pub id: Option<i64>,
    /// Ids of the elements, keys and values below this column, by dotted path.
    pub nested_ids: BTreeMap<String, i64>,
    pub nullable: bool,
    /// A user-defined type, which is stored as `kind` but has the statistics of one opaque value.
    pub is_user_defined: bool,
    pub kind: Type,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Primitive(DataType),
    /// Stored as a bare integer.
    Interval(DataType),
    Struct(Vec<Column>),
    Array {
        element: Box<Type>,
        may_hold_nulls: bool,
    },
    Map {
        key: Box<Type>,
        value: Box<Type>,
        may_hold_nulls: bool,
    },
    Variant,
    Void,
}

/// The columns of a table, partition columns too.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub columns: Vec<Column>,
}

/// Finds a name as it is written, or else in another letter case.
pub fn position_by_name<'a>(
    mut names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let wanted = wanted.to_lowercase();
        names.position(|name| name.to_lowercase() == wanted)
    })
}

fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    position_by_name(columns.iter().map(|column| column.name.as_str()), name).map(|at| &columns[at])
}

impl Schema {
    pub fn column(&self, name: &str) -> Option<&Column> {
        find(&self.columns, name)
    }

    /// The names by which users know the column at a physical `path`.
    pub fn logical_path(&self, path: &[String]) -> Vec<String> {
        let mut columns = self.columns.as_slice();
        let mut names = Vec::new();
        for physical in path {
            let column = columns
                .iter()
                .find(|column| column.physical_name == *physical);
            names.push(column.map_or(physical, |column| &column.name).clone());
            columns = match column.map(|column| &column.kind) {
                Some(Type::Struct(children)) => children,
                _ => &[],
            };
        }
        names
    }

    /// The physical path of the column that users know by `path`.
    pub fn physical_path(&self, path: &[String]) -> Option<Vec<String>> {
        let mut columns = self.columns.as_slice();
        let step = |name: &String| {
            let column = find(columns, name)?;
            columns = if let Type::Struct(children) = &column.kind {
                children
            } else {
                &[]
            };
            Some(column.physical_name.clone())
        };
        let nested: Option<Vec<String>> = path.iter().map(step).collect();
        nested.or_else(|| Some(vec![self.column(&path.join("."))?.physical_name.clone()]))
    }
}

/// A column, as the names that lead to it through structs.
pub type ColumnPath = Vec<String>;
