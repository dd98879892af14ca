//! Checks that the leaves of one column tell the same story.
//!
//! Each leaf repeats the lengths of the lists and the nulls of the structs above it. If a damaged
//! input's leaves disagreed, a reader would pair the wrong values in every row that follows them
//! in the merged row group, those of sound inputs too.

use crc32fast::Hasher;

use super::levels::Levels;
use crate::shape::Depth;

/// A checksum of what a leaf's levels say of one field above it.
pub struct Shape {
    field: Depth,
    checksum: Hasher,
}

impl Shape {
    pub fn of(field: Depth) -> Self {
        Self {
            field,
            checksum: Hasher::new(),
        }
    }

    /// `levels` are those of a leaf of depth `leaf`.
    pub fn take_in(&mut self, levels: &Levels, leaf: Depth) {
        let field = self.field;
        let code = |(definition, repetition): (&u8, &u8)| {
            let list = repetition.wrapping_mul(field.definition + 1);
            list.wrapping_add(field.definition.min(*definition))
        };
        let entries = levels.definitions.iter().zip(&levels.repetitions);
        let codes: Vec<u8> = if leaf.repetition == 0 {
            let definitions = levels.definitions.iter();
            definitions.map(|level| code((level, &0))).collect()
        } else if leaf.repetition == field.repetition {
            entries.map(code).collect()
        } else {
            let of_the_field = entries.filter(|(_, repetition)| **repetition <= field.repetition);
            of_the_field.map(code).collect()
        };
        self.checksum.update(&codes);
    }

    pub fn finish(self) -> u32 {
        self.checksum.finalize()
    }
}
