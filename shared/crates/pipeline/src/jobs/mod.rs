//! The `compact` and `vacuum` handlers.

mod compact;
mod vacuum;
mod work;

pub use self::work::Origin;
