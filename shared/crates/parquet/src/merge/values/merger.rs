//! What every kind of value needs in order to be merged.

use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;

use crate::merge::pages::PageValues;

/// A minimum and a maximum, each as PLAIN encodes it but without a length.
pub type Bounds = (Vec<u8>, Vec<u8>);

/// Which entries of an input's dictionary may go into the output's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entries {
    All,
    /// A value that only deleted rows held must leave no trace.
    OnlyUsed,
}

/// A dictionary page, before compression.
pub struct Dictionary {
    pub bytes: Vec<u8>,
    pub entries: usize,
}

/// What is known of a chunk's values once all are merged.
#[derive(Default)]
pub struct MergedValues {
    /// `None` unless a page uses it.
    pub dictionary: Option<Dictionary>,
    pub bounds: Option<Bounds>,
    pub bloom_filter: Option<Sbbf>,
}

/// The values of a leaf, on their way from input pages to output pages. `share` is always how much
/// of the output's chunk has been seen, and `None` means that the data is malformed or expands too
/// far.
pub trait ValueMerger {
    fn read_dictionary(&mut self, data: &[u8], count: usize, entries: Entries) -> Option<()>;
    fn read_page(&mut self, values: PageValues, count: usize, share: f64) -> Option<()>;
    /// About what the values read since the last page was written will take in the next.
    fn pending_bytes(&self) -> usize;
    fn dictionary_bytes(&self) -> usize;
    /// Whether the dictionary is in use, and has reached the table's limit.
    fn is_dictionary_full(&self) -> bool;
    /// Whether the values to come will be written without a dictionary.
    fn is_plain(&self) -> bool;
    /// Appends those values to `page`, of which there is none where an input's page is carried over. There are no bounds
    /// without values, or with a NaN.
    fn write_page(&mut self, page: Option<&mut Vec<u8>>, share: f64) -> (Encoding, Option<Bounds>);
    /// The number of entries of a dictionary that would have paid, if the values are being written without one.
    fn missed_dictionary(&self) -> Option<usize>;
    fn finish(self: Box<Self>) -> MergedValues;
}
