//! The shape that outputs must have: their columns, encodings and order, and how an input's columns are brought to it.

mod annotations;
mod conversion;
mod leaf_source;
mod nesting;
mod nullability;
mod order;
mod output_schema;
mod shredding;
mod writer_options;

pub use self::conversion::{Conversion, DECIMAL_BYTES, is_decimal};
pub use self::leaf_source::{FORBIDDEN, LeafSource, ValueSource};
pub use self::nesting::{Depth, Nesting};
pub use self::nullability::make_strict;
pub use self::order::{KeyFunction, Order, OrderKind};
pub use self::output_schema::{Lineage, Mapping, OutputSchema, Role, StoredColumn};
pub use self::writer_options::{
    BloomFilter, Codec, LeafOptions, WriterOptions, bloom_filter_capacity,
};
