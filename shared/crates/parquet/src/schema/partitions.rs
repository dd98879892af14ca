//! Partition values, from the log's text to their column's type.

use std::sync::Arc;

use arrow_array::types::Decimal128Type;
use arrow_array::{ArrayRef, Decimal128Array, StringArray};
use arrow_cast::parse::parse_decimal;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use dredger_base::Result;

/// An empty text is a null, whatever the type.
pub fn parse_partition_values<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let texts = texts.map(|text| text.filter(|text| !text.is_empty()));
    let &DataType::Decimal128(precision, scale) = data_type else {
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        let texts: StringArray = texts.collect();
        return Ok(cast_with_options(&texts, data_type, &strict)?);
    };
    // Java spells small decimals like `0E-8`, which Arrow's cast does not read.
    let values = texts.map(|text| {
        text.map(|text| parse_decimal::<Decimal128Type>(text, precision, scale))
            .transpose()
    });
    let values = values.collect::<Result<Decimal128Array, _>>()?;
    Ok(Arc::new(values.with_precision_and_scale(precision, scale)?))
}
