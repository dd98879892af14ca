//! Which partitions a run may touch.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::DataType;

use crate::error::{Error, Result};
use crate::schema::{Type, position_by_name};
use crate::table::{Partition, Prepared};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The partitions that a run is limited to.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `COLUMN=VALUE`. Values of one column are alternatives, and every column must match.
    pub conditions: Vec<String>,
    pub partitions: Option<BTreeSet<Partition>>,
}

/// A selection, checked against the table's partition columns.
pub struct Filter<'a> {
    partitions: Option<&'a BTreeSet<Partition>>,
    /// By position among the partition columns.
    wanted: BTreeMap<usize, (DataType, Vec<String>)>,
}

pub fn split_condition(condition: &str) -> Result<(&str, &str)> {
    let unquote = |text, quote| {
        str::strip_prefix(text, quote).and_then(|text: &str| text.strip_suffix(quote))
    };
    let malformed = || {
        Error::usage(format!("where \"{condition}\" is not valid"))
            .with_remedy("expected COLUMN=VALUE")
    };
    let (column, value) = condition
        .split_once('=')
        .filter(|(column, _)| !column.trim().is_empty())
        .ok_or_else(malformed)?;
    let value = if column.ends_with(' ') {
        value.trim()
    } else {
        value
    };
    let value = unquote(value, '\'')
        .or_else(|| unquote(value, '"'))
        .unwrap_or(value);
    Ok((column.trim().trim_matches('`'), value))
}

fn typed(text: &str, data_type: &DataType) -> Option<ArrayRef> {
    // Casting would round away further places, and make different values equal.
    let places = text
        .split('.')
        .nth(1)
        .map_or(0, |digits| digits.trim_end_matches('0').len());
    let is_exact = !matches!(data_type, DataType::Decimal128(_, scale) if places > *scale as usize);
    arrow_cast::cast(&StringArray::from(vec![text]), data_type)
        .ok()
        .filter(|value| is_exact && value.is_valid(0))
}

fn is_match(wanted: &str, value: Option<&str>, data_type: &DataType) -> bool {
    match value.filter(|value| !value.is_empty()) {
        None => wanted.is_empty() || wanted == HIVE_NULL || wanted.eq_ignore_ascii_case("null"),
        Some(value) if value == wanted => true,
        Some(value) => typed(wanted, data_type)
            .is_some_and(|wanted| typed(value, data_type).is_some_and(|value| *value == *wanted)),
    }
}

impl<'a> Filter<'a> {
    pub fn new(selection: &'a Selection, prepared: &Prepared) -> Result<Self> {
        let names = prepared.snapshot.partition_names();
        let mut wanted = BTreeMap::new();
        for condition in &selection.conditions {
            let (name, value) = split_condition(condition)?;
            let position =
                position_by_name(names.iter().map(String::as_str), name).ok_or_else(|| {
                    let choices = if names.is_empty() {
                        "the table has none".into()
                    } else {
                        format!("choose from {}", names.join(", "))
                    };
                    Error::refused(format!("where: {name} is not a partition column"))
                        .with_remedy(choices)
                })?;
            let data_type = match prepared
                .definition
                .schema
                .column(name)
                .map(|column| &column.kind)
            {
                Some(Type::Primitive(data_type)) => data_type.clone(),
                _ => DataType::Utf8,
            };
            wanted
                .entry(position)
                .or_insert((data_type, Vec::new()))
                .1
                .push(value.to_owned());
        }
        Ok(Self {
            partitions: selection.partitions.as_ref(),
            wanted,
        })
    }

    pub fn admits(&self, partition: &Partition) -> bool {
        let holds = |(position, (data_type, values)): (&usize, &(DataType, Vec<String>))| {
            values
                .iter()
                .any(|wanted| is_match(wanted, partition[*position].as_deref(), data_type))
        };
        self.partitions
            .is_none_or(|named| named.contains(partition))
            && self.wanted.iter().all(holds)
    }
}
