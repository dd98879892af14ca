//! Fills in row ids and commit versions, which a file stores only where they differ from a default.

use super::page::{Page, PageValues};
use crate::read::Input;
use crate::shape::Role;

/// Gives every row of `page` a value. `None` if one has neither its own nor a default.
///
/// `first_row` is the position of the page in its file, and `dictionary` is that of its chunk.
pub fn fill_with_defaults(
    page: &mut Page,
    role: Role,
    input: &Input,
    first_row: u64,
    dictionary: &[u8],
) -> Option<()> {
    let stored: Vec<[u8; 8]> = match &page.values {
        PageValues::Plain(bytes) => bytes.as_chunks().0.to_vec(),
        PageValues::Indexed(indices) => {
            let entries = dictionary.as_chunks().0;
            let entry = |index: &u32| entries.get(*index as usize).copied();
            indices.iter().map(entry).collect::<Option<_>>()?
        }
    };
    let mut stored = stored.into_iter();
    let mut values = Vec::with_capacity(page.levels.len());
    for (row, definition) in (first_row..).zip(&mut page.levels.definitions) {
        let value = match definition {
            0 => input.default_of(role, row)?.to_le_bytes(),
            _ => stored.next()?,
        };
        values.push(value);
        *definition = 1;
    }
    page.present = values.len();
    page.values = PageValues::Plain(values.into_flattened().into());
    Some(())
}
