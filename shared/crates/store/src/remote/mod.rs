//! What the stores that talk to a server have in common.

pub mod batch_delete;
mod pauses;
mod server;
pub mod unordered;

pub use self::batch_delete::Deletes;
pub use self::pauses::pauses;
pub use self::server::Server;
pub use self::unordered::FolderReader;
