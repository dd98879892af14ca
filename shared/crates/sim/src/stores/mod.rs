//! What every store must do.

mod store_contract;
mod unruly;
