//! Checks that the leaves of one column tell the same story.
//!
//! Each leaf repeats the lengths of the lists and the nulls of the structs above it. If a damaged
//! input's leaves disagreed, a reader would pair the wrong values in every row that follows them
//! in the merged row group, those of sound inputs too.

use crc32fast::Hasher;

use super::levels::Levels;
use crate::shape::{Depth, Nesting};

/// Checksums of what a leaf says of the fields that it shares with the leaves on either side.
#[derive(Clone, Copy)]
pub struct Outline {
    before: Option<u32>,
    after: Option<u32>,
}

/// Whether the leaves of one column agree on its lists and nulls.
pub fn outlines_agree(outlines: &[Outline]) -> bool {
    outlines
        .windows(2)
        .all(|pair| pair[0].after == pair[1].before)
}

/// Goes through the levels of one leaf.
pub struct ShapeCheck<'a> {
    lists: &'a [Depth],
    depth: Depth,
    before: Option<Shape>,
    after: Option<Shape>,
}

impl<'a> ShapeCheck<'a> {
    pub fn new(nesting: &'a Nesting, depth: Depth) -> Self {
        Self {
            lists: &nesting.lists,
            depth,
            before: nesting.shared_with_previous.map(Shape::of),
            after: nesting.shared_with_next.map(Shape::of),
        }
    }

    /// Takes the levels of whole rows. `None` if they continue a list that is not there.
    pub fn take_in(&mut self, levels: &Levels) -> Option<()> {
        for shape in self.before.iter_mut().chain(&mut self.after) {
            shape.take_in(levels, self.depth);
        }
        levels.continue_real_lists(self.lists).then_some(())
    }

    pub fn finish(self) -> Outline {
        Outline {
            before: self.before.map(Shape::finish),
            after: self.after.map(Shape::finish),
        }
    }
}

/// A checksum of what a leaf's levels say of one field above it.
struct Shape {
    field: Depth,
    checksum: Hasher,
}

impl Shape {
    fn of(field: Depth) -> Self {
        Self {
            field,
            checksum: Hasher::new(),
        }
    }

    /// `levels` are those of a leaf of depth `leaf`.
    fn take_in(&mut self, levels: &Levels, leaf: Depth) {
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

    fn finish(self) -> u32 {
        self.checksum.finalize()
    }
}
