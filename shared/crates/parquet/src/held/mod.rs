//! Rows that are held in memory so that they can be written in any order, or cut anywhere.
//!
//! They stay much as their pages had them: levels, and either plain values or indices into a dictionary.

mod block;
mod indices;
mod leaf;
mod parcel;
mod parcels;
mod pool;
mod presence;
mod unpack;
mod values;

pub use self::block::{Block, OrderedRows};
pub use self::leaf::HeldLeaf;
pub use self::parcel::{LeafPages, Parcel};
pub use self::parcels::Parcels;
pub use self::unpack::{ComputedLeaf, Unpacker};

/// Makes room for so many `times` more than `list` holds, and a little to spare. A list that grew by doubling would be
/// copied each time, and its old memory would still count.
fn make_room<T>(list: &mut Vec<T>, times: f64) {
    let more = (list.len() as f64 * times) as usize;
    if list.len() + more > list.capacity() {
        list.reserve_exact(more + more / 4);
    }
}
