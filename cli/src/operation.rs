//! The commands that change a table.

use dredger_pipeline::Function;

/// What to do to each table.
#[derive(Clone, Copy)]
pub enum Operation {
    Compact,
    Vacuum,
    Maintain,
}

impl Operation {
    pub fn functions(self) -> &'static [Function] {
        match self {
            Self::Compact => &[Function::Compact],
            Self::Vacuum => &[Function::Vacuum],
            Self::Maintain => &[Function::Compact, Function::Vacuum],
        }
    }
}
