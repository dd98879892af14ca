//! Which sources make one file. No I/O.

use super::source::SourceFile;
use crate::job::Rewrite;

/// Parquet numbers row groups with 16 bits, which is less than `limits::FOOTER_LIST_ITEMS` allows.
const MAX_ROW_GROUPS: usize = i16::MAX as usize;

/// The size that no output may pass.
pub fn greatest_size(rewrite: &Rewrite) -> u64 {
    rewrite.target_size.saturating_mul(2)
}

/// The size that an output passes only if it would otherwise be small.
fn usual_size(rewrite: &Rewrite) -> u64 {
    rewrite.target_size.saturating_add(rewrite.target_size / 10)
}

/// Sources that are to become one file.
#[derive(Default)]
pub struct Group {
    pub sources: Vec<SourceFile>,
    /// The sources' sizes: about the most that the file will take.
    pub file_bytes: u64,
    /// The same without their footers and indexes: the least that it will take.
    data_bytes: u64,
    memory_bytes: u64,
    row_groups: usize,
}

impl Group {
    pub fn push(&mut self, source: SourceFile) {
        self.file_bytes += source.input.file.size;
        self.data_bytes += source.data_bytes();
        self.memory_bytes += source.metadata.memory_size() as u64;
        self.row_groups += source.metadata.num_row_groups();
        self.sources.push(source);
    }

    pub fn has_room_for(&self, source: &SourceFile, rewrite: &Rewrite) -> bool {
        let size_limit = if self.is_small(rewrite) {
            greatest_size(rewrite)
        } else {
            usual_size(rewrite)
        };
        let memory_bytes = self.memory_bytes + source.metadata.memory_size() as u64;
        self.sources.len() < rewrite.max_inputs
            && self.file_bytes + source.input.file.size <= size_limit
            && memory_bytes <= rewrite.memory.joined_footers()
            && self.row_groups + source.metadata.num_row_groups() <= MAX_ROW_GROUPS
    }

    /// Whether the group should become a file of its own, when the other inputs that are left take `other_bytes`.
    ///
    /// It must not if the ordinary pass would add some of those to it, since that could leave two small files for one.
    pub fn stands_alone(&self, other_bytes: u64, rewrite: &Rewrite) -> bool {
        if other_bytes == 0 || self.sources.len() >= rewrite.max_inputs {
            return true;
        }
        let all_fit_in_one = self.file_bytes.saturating_add(other_bytes) <= usual_size(rewrite);
        !self.is_small(rewrite) && !all_fit_in_one
    }

    fn is_small(&self, rewrite: &Rewrite) -> bool {
        self.data_bytes < rewrite.small_size
    }
}
