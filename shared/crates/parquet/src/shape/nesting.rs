//! Where each leaf of the output lies among the structs and lists above it.

use parquet::basic::Repetition;
use parquet::schema::types::{SchemaDescriptor, Type};

/// The highest levels that an entry can have at some field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub definition: u8,
    pub repetition: u8,
}

/// The fields above one leaf.
#[derive(Clone, Debug, Default)]
pub struct Nesting {
    /// The depth of the elements of each list above it, the outermost first.
    pub lists: Vec<Depth>,
    /// The deepest field that is also above the leaf before it, if both are of one column.
    pub shared_with_previous: Option<Depth>,
    pub shared_with_next: Option<Depth>,
}

/// For each leaf of `schema`.
pub fn nestings(schema: &SchemaDescriptor) -> Vec<Nesting> {
    let mut leaves = Vec::new();
    for column in schema.root_schema().get_fields() {
        visit(column, Depth::default(), Vec::new(), &mut leaves);
    }
    leaves
}

fn visit(field: &Type, mut depth: Depth, mut lists: Vec<Depth>, leaves: &mut Vec<Nesting>) {
    let repetition = field.get_basic_info().repetition();
    depth.definition += u8::from(repetition != Repetition::REQUIRED);
    if repetition == Repetition::REPEATED {
        depth.repetition += 1;
        lists.push(depth);
    }
    if field.is_primitive() {
        return leaves.push(Nesting {
            lists,
            ..Nesting::default()
        });
    }
    for (position, child) in field.get_fields().iter().enumerate() {
        let first_leaf = leaves.len();
        visit(child, depth, lists.clone(), leaves);
        if position > 0 {
            leaves[first_leaf - 1].shared_with_next = Some(depth);
            leaves[first_leaf].shared_with_previous = Some(depth);
        }
    }
}
