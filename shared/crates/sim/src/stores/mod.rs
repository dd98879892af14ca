//! What every store must do.

mod documents;
mod store_contract;
mod unruly;
