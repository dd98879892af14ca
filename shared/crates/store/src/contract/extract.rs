//! A range of one object that the store copies into another.

use std::ops::Range;

use dredger_base::MIB;

/// S3's least size for any part but the last.
pub const MIN_EXTRACT_BYTES: u64 = 5 * MIB;

/// Far below S3's 5 GiB, because parts are copied side by side, and a short one is soon seen to have stalled.
pub const MAX_PART_BYTES: u64 = 64 * MIB;

/// A range of one version of an object.
#[derive(Clone, Debug)]
pub struct Extract {
    pub key: String,
    pub etag: String,
    pub range: Range<u64>,
}

impl Extract {
    pub fn size(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    /// The parts are of equal size, so that the last is not too short.
    pub(crate) fn parts(&self) -> Vec<Self> {
        let count = self.size().div_ceil(MAX_PART_BYTES);
        let boundary = |part: u64| self.range.start + self.size() * part / count;
        let part = |part: u64| Self {
            range: boundary(part)..boundary(part + 1),
            ..self.clone()
        };
        (0..count).map(part).collect()
    }
}
