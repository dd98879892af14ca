//! Why a rewrite stopped, and what to leave out so that it can go on.

use arrow_schema::Fields;
use dredger_base::Error;

/// An error, and what to change so that the rest can still be rewritten.
#[derive(Debug)]
pub struct Fault {
    pub culprit: Culprit,
    pub error: Error,
}

/// The names that lead to a field, those of list elements and map entries too.
pub type FieldPath = Vec<String>;

/// What a fault is blamed on.
#[derive(Debug)]
pub enum Culprit {
    /// Nothing would help.
    Unknown,
    Input(usize),
    SlowInput(usize),
    /// A nested field that the table declares NOT NULL, but that holds a null.
    RequiredField(FieldPath),
    /// An input with these fields shreds a variant otherwise than the output does.
    Shredding(Fields),
    /// These inputs became much larger when they were merged.
    Growth(Vec<usize>),
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self {
            culprit: Culprit::Unknown,
            error: error.into(),
        }
    }
}
