//! What every kind of value needs in order to be merged.

use parquet::basic::Encoding;

/// A minimum and a maximum, each as PLAIN encodes it but without a length.
pub type Bounds = (Vec<u8>, Vec<u8>);

/// The non-null values of a column, on their way from input pages to output pages.
pub trait ValueMerger {
    /// Starts an input chunk that has no dictionary so far.
    fn forget_dictionary(&mut self);
    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()>;
    /// `None` if the page is malformed or expands too far.
    /// `share` is how much of the output column has been seen with this page.
    fn read_page(
        &mut self,
        encoding: Encoding,
        data: &[u8],
        count: usize,
        share: f64,
    ) -> Option<()>;
    fn pending_bytes(&self) -> usize;
    /// Appends the values read since the last call to `page`. There are no bounds without values, or with a NaN.
    fn write_page(&mut self, page: &mut Vec<u8>, share: f64) -> (Encoding, Option<Bounds>);
    /// The dictionary page with its number of entries, if pages use one, and the bounds of the whole chunk.
    fn finish(self) -> (Option<(Vec<u8>, usize)>, Option<Bounds>);
}
