//! The Parquet types that Arrow's converter does not give: annotated UUIDs and variants, and one-digit decimals in
//! 32 bits.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use dredger_base::Result;
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::schema::types::{Type, TypePtr};

use crate::schema::{is_uuid, is_variant};

const UUID_BYTES: i32 = 16;

/// `group`, which the converter made from `fields`, with those types put right at every depth.
pub fn annotated(group: &Type, fields: &Fields) -> Result<TypePtr> {
    let pairs = group.get_fields().iter().zip(fields);
    let children = pairs.map(|(stored, field)| annotate(stored, field));
    let logical = group.get_basic_info().logical_type_ref().cloned();
    regroup(group, children.collect::<Result<_>>()?, logical)
}

fn annotate(stored: &TypePtr, field: &Field) -> Result<TypePtr> {
    let info = stored.get_basic_info();
    let logical = info.logical_type_ref().cloned();
    let leaf = |physical: PhysicalType| {
        Type::primitive_type_builder(info.name(), physical)
            .with_repetition(info.repetition())
            .with_id(info.has_id().then(|| info.id()))
    };
    match field.data_type() {
        DataType::Struct(_) if is_variant(field) => {
            let parts = stored.get_fields().to_vec();
            regroup(stored, parts, Some(LogicalType::variant(Some(1))))
        }
        DataType::Struct(children) => annotated(stored, children),
        DataType::List(element) => {
            let repeated = annotated(&stored.get_fields()[0], &[element.clone()].into())?;
            regroup(stored, vec![repeated], logical)
        }
        DataType::Map(entry, _) => annotated(stored, &[entry.clone()].into()),
        DataType::FixedSizeBinary(_) if is_uuid(field) => {
            let uuid = leaf(PhysicalType::FIXED_LEN_BYTE_ARRAY)
                .with_length(UUID_BYTES)
                .with_logical_type(Some(LogicalType::Uuid));
            Ok(Arc::new(uuid.build()?))
        }
        DataType::Decimal128(1, scale) => {
            let decimal = leaf(PhysicalType::INT32)
                .with_logical_type(logical)
                .with_precision(1)
                .with_scale((*scale).into());
            Ok(Arc::new(decimal.build()?))
        }
        _ => Ok(stored.clone()),
    }
}

fn regroup(group: &Type, children: Vec<TypePtr>, logical: Option<LogicalType>) -> Result<TypePtr> {
    let info = group.get_basic_info();
    let mut builder = Type::group_type_builder(info.name())
        .with_id(info.has_id().then(|| info.id()))
        .with_logical_type(logical)
        .with_fields(children);
    if info.has_repetition() {
        builder = builder.with_repetition(info.repetition());
    }
    Ok(Arc::new(builder.build()?))
}
