//! Keeping the shredding of variants.
//!
//! A *shredded* variant stores some of its fields as columns of their own, under `typed_value`,
//! where queries read them much faster. Each file has one layout for it. A rewrite starts with the
//! layouts of its first input, and gives one up when another input differs.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use dredger_base::Result;
use parquet::basic::LogicalType;
use parquet::schema::types::{Type, TypePtr};

use crate::raw::{Matching, find_field};
use crate::schema::{is_shredded, is_variant, unshredded_variant};

/// `wanted`, with its variants shredded as they are among the fields of a file.
pub fn shredded_like(wanted: &Field, stored: &Fields, matching: Matching) -> Field {
    let adopt = |own: &DataType, stored: &DataType| {
        let is_usable = is_shredded(stored) && can_write(stored);
        if is_usable { stored } else { own }.clone()
    };
    with_variants(wanted, stored, matching, &adopt)
}

/// `wanted`, without any shredding that differs among the fields of a file.
pub fn agreeing_with(wanted: &Field, stored: &Fields, matching: Matching) -> Field {
    let agree = |own: &DataType, stored: &DataType| match own == stored {
        true => own.clone(),
        false => unshredded_variant(),
    };
    with_variants(wanted, stored, matching, &agree)
}

/// Gives each variant that the file stores the type that `choose` picks from its own and the
/// stored one. Writers do not shred the variants in lists and maps.
fn with_variants(
    wanted: &Field,
    stored: &Fields,
    matching: Matching,
    choose: &dyn Fn(&DataType, &DataType) -> DataType,
) -> Field {
    let stored = find_field(stored, wanted, matching).map(|at| stored[at].data_type());
    let data_type = match (wanted.data_type(), stored) {
        (own, Some(stored)) if is_variant(wanted) => choose(own, stored),
        (DataType::Struct(children), Some(DataType::Struct(stored))) => {
            let child = |child: &Arc<Field>| with_variants(child, stored, matching, choose);
            DataType::Struct(children.iter().map(child).collect())
        }
        (own, _) => own.clone(),
    };
    wanted.clone().with_data_type(data_type)
}

/// Whether it would be written as the same Parquet types. A variant's reader goes by those.
fn can_write(layout: &DataType) -> bool {
    use DataType::{Binary, Boolean, Date32, Decimal128, Float32, Float64, Timestamp, Utf8};
    match layout {
        DataType::Struct(fields) => fields.iter().all(|field| can_write(field.data_type())),
        DataType::List(element) => can_write(element.data_type()),
        Decimal128(precision, _) => *precision > 1,
        Timestamp(TimeUnit::Microsecond, Some(_)) => true,
        Binary | Boolean | Date32 | Float32 | Float64 | Utf8 => true,
        other => other.is_signed_integer(),
    }
}

/// Whether a file marks any group as a variant. Some readers know a shredded one only by that mark, and those that
/// are older than the mark fail on it, so outputs do as their inputs did.
pub fn has_variant_annotation(group: &Type) -> bool {
    let logical = group.get_basic_info().logical_type_ref();
    let any_child = || {
        group
            .get_fields()
            .iter()
            .any(|child| has_variant_annotation(child))
    };
    matches!(logical, Some(LogicalType::Variant(_))) || (group.is_group() && any_child())
}

/// The children of `group`, which stores `fields`, with the shredded variants among them marked.
pub fn with_variant_annotations(group: &Type, fields: &Fields) -> Result<Vec<TypePtr>> {
    let annotate = |(stored, field): (&TypePtr, &Arc<Field>)| {
        let DataType::Struct(children) = field.data_type() else {
            return Ok(stored.clone());
        };
        let info = stored.get_basic_info();
        let is_marked = is_variant(field) && is_shredded(field.data_type());
        let rebuilt = Type::group_type_builder(info.name())
            .with_repetition(info.repetition())
            .with_id(info.has_id().then(|| info.id()))
            .with_logical_type(is_marked.then(|| LogicalType::variant(Some(1))))
            .with_fields(with_variant_annotations(stored, children)?);
        Ok(Arc::new(rebuilt.build()?))
    };
    let children = group.get_fields().iter().zip(fields);
    children.map(annotate).collect()
}
