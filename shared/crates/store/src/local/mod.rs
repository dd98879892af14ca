//! The folders of this machine, as a store.

mod access;
mod links;
mod store;

pub use self::links::Links;
pub use self::store::LocalStore;
