//! Where an input keeps each leaf of an output column, so that its pages can be merged.
//!
//! A *leaf* is a primitive field at any depth, and Parquet stores each leaf apart. Every entry of a
//! leaf has two levels. Its *definition level* counts the optional fields and lists above it that
//! are present, so only an entry at the highest level has a value. Its *repetition level* says
//! which list it continues, and is zero at the start of a row.

use std::ops::Range;

use arrow_schema::{DataType, Field, Fields};
use parquet::schema::types::SchemaDescriptor;

use super::conversion::{Conversion, LeafType};
use crate::raw::{Matching, find_field};
use crate::schema::{has_default, is_variant};

/// Stands for a null where the output allows none.
pub const FORBIDDEN: u8 = u8::MAX;

/// Where one leaf of the output comes from.
#[derive(Clone, Debug)]
pub struct LeafSource {
    /// The stored leaf to read.
    pub leaf: usize,
    /// The output's definition level for each of the stored leaf's.
    pub definitions: Vec<u8>,
    pub values: ValueSource,
}

/// Whether the stored leaf is the wanted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueSource {
    Stored(Conversion),
    /// The input lacks the wanted leaf. The stored one is a neighbour, whose levels show the shape
    /// of the fields above both. Entries that repeat deeper than this are the neighbour's own.
    Missing {
        deepest_repetition: u8,
    },
}

impl LeafSource {
    pub fn keeps_levels(&self) -> bool {
        let mut levels = self.definitions.iter().enumerate();
        levels.all(|(stored, wanted)| stored == usize::from(*wanted))
    }
}

/// One column of a Parquet schema.
pub struct Column<'a> {
    pub field: &'a Field,
    pub schema: &'a SchemaDescriptor,
    pub leaves: Range<usize>,
}

/// The source of each of the leaves of `wanted`. `None` if only Arrow can read `stored`.
pub fn leaf_sources(
    stored: &Column,
    wanted: &Column,
    matching: Matching,
) -> Option<Vec<LeafSource>> {
    // Arrow hides a few odd groups, and then its fields no longer say which leaf is which.
    if leaf_count(stored.field) != stored.leaves.len() {
        return None;
    }
    let mut walk = Walk {
        stored: stored.schema,
        wanted: wanted.schema,
        first_wanted_leaf: wanted.leaves.start,
        sources: Vec::new(),
    };
    let top = Position {
        stored_leaf: stored.leaves.start,
        definitions: Vec::new(),
        definition: 0,
        repetition: 0,
        matching,
    };
    walk.field(stored.field, wanted.field, top)?;
    Some(walk.sources)
}

fn leaf_count(field: &Field) -> usize {
    match field.data_type() {
        DataType::Struct(children) => children.iter().map(|child| leaf_count(child)).sum(),
        DataType::List(child) | DataType::Map(child, _) => leaf_count(child),
        _ => 1,
    }
}

/// How far down both schemas a walk has come.
#[derive(Clone)]
struct Position {
    /// The first stored leaf from here on.
    stored_leaf: usize,
    /// The output's level for each stored level at which an entry ends above here.
    definitions: Vec<u8>,
    /// The output's levels here.
    definition: u8,
    repetition: u8,
    matching: Matching,
}

impl Position {
    /// The output's definition level of a null in `wanted`, which is the next field down.
    fn level_of_null(&self, wanted: &Field) -> u8 {
        if wanted.is_nullable() {
            self.definition
        } else {
            FORBIDDEN
        }
    }

    fn enter_field(&mut self, stored: &Field, wanted: &Field) {
        if stored.is_nullable() {
            self.definitions.push(self.level_of_null(wanted));
        }
        self.definition += u8::from(wanted.is_nullable());
    }

    fn enter_list(&mut self) {
        self.definitions.push(self.definition);
        self.definition += 1;
        self.repetition += 1;
    }
}

/// Goes through a stored field and a wanted one together, as `conform` does with their arrays.
struct Walk<'a> {
    stored: &'a SchemaDescriptor,
    wanted: &'a SchemaDescriptor,
    first_wanted_leaf: usize,
    sources: Vec<LeafSource>,
}

impl Walk<'_> {
    fn field(&mut self, stored: &Field, wanted: &Field, mut at: Position) -> Option<()> {
        if stored.data_type().is_null() {
            return self.missing(wanted, &at);
        }
        at.enter_field(stored, wanted);
        match (stored.data_type(), wanted.data_type()) {
            (DataType::Struct(stored), DataType::Struct(children)) if is_variant(wanted) => {
                // A further part would be shredded values, which have to be folded back in.
                if stored.len() != children.len() {
                    return None;
                }
                at.matching = Matching::ByName;
                self.children(stored, children, &at)
            }
            (DataType::Struct(stored), DataType::Struct(wanted)) => {
                self.children(stored, wanted, &at)
            }
            (DataType::List(stored), DataType::List(wanted)) => {
                at.enter_list();
                self.field(stored, wanted, at)
            }
            (DataType::Map(stored, _), DataType::Map(wanted, _)) => {
                at.enter_list();
                self.map_entry(stored, wanted, at)
            }
            (stored, wanted) => self.leaf(stored, wanted, at),
        }
    }

    fn children(&mut self, stored: &Fields, wanted: &Fields, at: &Position) -> Option<()> {
        for child in wanted {
            let Some(position) = find_field(stored, child, at.matching) else {
                // Only Arrow fills in a default.
                if has_default(child) {
                    return None;
                }
                self.missing(child, at)?;
                continue;
            };
            let mut at = at.clone();
            let before = stored[..position].iter();
            at.stored_leaf += before.map(|field| leaf_count(field)).sum::<usize>();
            self.field(&stored[position], child, at)?;
        }
        Some(())
    }

    /// The key and the value go by position, since writers name them differently.
    fn map_entry(&mut self, stored: &Field, wanted: &Field, mut at: Position) -> Option<()> {
        let (DataType::Struct(stored), DataType::Struct(wanted)) =
            (stored.data_type(), wanted.data_type())
        else {
            return None;
        };
        for (part, wanted) in wanted.iter().enumerate() {
            let stored = stored.get(part)?;
            self.field(stored, wanted, at.clone())?;
            at.stored_leaf += leaf_count(stored);
        }
        Some(())
    }

    fn leaf(&mut self, stored: &DataType, wanted: &DataType, mut at: Position) -> Option<()> {
        let stored_column = self.stored.columns().get(at.stored_leaf)?;
        let wanted_leaf = self.first_wanted_leaf + self.sources.len();
        let wanted_column = self.wanted.columns().get(wanted_leaf)?;
        let has_expected_levels = stored_column.max_def_level() as usize == at.definitions.len()
            && stored_column.max_rep_level() == i16::from(at.repetition)
            && wanted_column.max_def_level() == i16::from(at.definition);
        if !has_expected_levels {
            return None;
        }
        let conversion = Conversion::between(
            LeafType {
                logical: stored,
                column: stored_column,
            },
            LeafType {
                logical: wanted,
                column: wanted_column,
            },
        )?;
        at.definitions.push(at.definition);
        self.sources.push(LeafSource {
            leaf: at.stored_leaf,
            definitions: at.definitions,
            values: ValueSource::Stored(conversion),
        });
        Some(())
    }

    /// `wanted` is null wherever the fields above it are present.
    fn missing(&mut self, wanted: &Field, at: &Position) -> Option<()> {
        let neighbour = self.stored.columns().get(at.stored_leaf)?;
        let mut definitions = at.definitions.clone();
        // The levels come from a neighbouring leaf. Any deeper one only says that the shared fields are present.
        definitions.resize(
            neighbour.max_def_level() as usize + 1,
            at.level_of_null(wanted),
        );
        let source = LeafSource {
            leaf: at.stored_leaf,
            definitions,
            values: ValueSource::Missing {
                deepest_repetition: at.repetition,
            },
        };
        self.sources
            .extend(std::iter::repeat_n(source, leaf_count(wanted)));
        Some(())
    }
}
