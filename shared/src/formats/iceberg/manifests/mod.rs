//! Manifest lists and manifests, which are Avro files.

mod avro;
mod avro_writer;
mod entry;
mod kept;
mod layout;
mod list;
mod parser;
mod read;
mod stored_entry;
mod tags;
mod tally;
mod write;

pub use self::entry::{Content, Entry, FileRecord, Metrics, Status};
pub use self::list::{Manifest, ManifestId, decode_list, encode_list};
pub use self::read::ManifestReader;
pub use self::tags::Tags;
pub use self::tally::{Checksum, Tally};
pub use self::write::ManifestWriter;
