//! Some readers take the value of a partition column from the table's metadata, and others from the file. A file in
//! which the two differ is left as it is, since no rewrite of it would be right for both.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use dredger_base::{Error, Result};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;

use crate::raw::{Footer, conform};
use crate::schema::field_id;
use crate::shape::{Mapping, OutputSchema, StoredColumn};

/// No writer is known to cut the bounds of a text to fewer bytes.
const SHORTEST_CUT: usize = 12;

/// `given` has the field ids of the file's partition columns, and `value_of` their values.
pub fn check_partition<'a>(
    given: &[String],
    value_of: impl Fn(&Field) -> Option<&'a ArrayRef>,
    footer: &Footer,
    mapping: &Mapping,
    schema: &OutputSchema,
) -> Result<()> {
    for (stored, field) in mapping.columns.iter().zip(schema.lenient.fields()) {
        let is_given = given.iter().any(|id| field_id(field) == Some(id));
        let Some(stored) = stored.as_ref().filter(|_| is_given) else {
            continue;
        };
        let column = GivenColumn {
            footer,
            schema,
            stored,
            field,
            value: value_of(field),
        };
        let row_groups = footer.metadata.row_groups().iter();
        for row_group in row_groups.filter(|it| it.num_rows() > 0) {
            let doubt = match column.agrees_in(row_group)? {
                Some(false) => "has values other than its partition's",
                // Only a file that was imported can have got a wrong partition unnoticed.
                None if footer.is_name_mapped() => {
                    "has no statistics to show that its values are its partition's"
                }
                _ => continue,
            };
            let cause = format!(
                "its column {} {doubt}, so readers may disagree on its rows",
                field.name()
            );
            return Err(Error::refused(cause)
                .with_remedy("rewrite it with the engine that reads it as you mean"));
        }
    }
    Ok(())
}

/// A column that a file stores, and whose value its partition gives too.
struct GivenColumn<'a> {
    footer: &'a Footer,
    schema: &'a OutputSchema,
    stored: &'a StoredColumn,
    field: &'a Field,
    /// `None` for a null.
    value: Option<&'a ArrayRef>,
}

impl GivenColumn<'_> {
    /// `None` if the statistics do not tell.
    fn agrees_in(&self, row_group: &RowGroupMetaData) -> Result<Option<bool>> {
        let Some(statistics) = row_group.column(self.stored.leaves.start).statistics() else {
            return Ok(None);
        };
        let nulls = statistics.null_count_opt();
        let Some(value) = self.value else {
            return Ok(nulls.map(|nulls| nulls == row_group.num_rows() as u64));
        };
        if nulls.is_some_and(|nulls| nulls > 0) {
            return Ok(Some(false));
        }

        let stored = self.footer.arrow_schema()?;
        let parquet = self.footer.metadata.file_metadata().schema_descr();
        let converter =
            StatisticsConverter::try_new(stored.field(self.stored.root).name(), stored, parquet)?;
        for bound in [
            converter.row_group_mins([row_group])?,
            converter.row_group_maxes([row_group])?,
        ] {
            if bound.logical_null_count() > 0 {
                return Ok(None);
            } else if !is_bound_of(&conform(&bound, self.field, self.schema.matching)?, value)? {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }
}

/// Whether a column that holds only `value` could have this bound. Each array has one item.
fn is_bound_of(bound: &ArrayRef, value: &ArrayRef) -> Result<bool> {
    Ok(match value.data_type() {
        // A zero's bounds are -0 and +0, and those of a NaN say nothing.
        DataType::Float32 | DataType::Float64 => {
            let number = |array| {
                cast(array, &DataType::Float64).map(|it| it.as_primitive::<Float64Type>().value(0))
            };
            number(value)?.is_nan() || number(bound)? == number(value)?
        }
        DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) => {
            let (bound, value) = (
                cast(bound, &DataType::Binary)?,
                cast(value, &DataType::Binary)?,
            );
            let (bound, value) = (
                bound.as_binary::<i32>().value(0),
                value.as_binary::<i32>().value(0),
            );
            // The last character of an upper bound that was cut is raised.
            let is_cut = (SHORTEST_CUT..value.len()).contains(&bound.len());
            bound == value
                || (is_cut && value.starts_with(&bound[..bound.len() - size_of::<char>()]))
        }
        _ => **bound == *cast(value, bound.data_type())?,
    })
}
