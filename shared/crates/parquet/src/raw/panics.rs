//! Keeps a panic of the decoder from ending the program.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use dredger_base::{Error, Result};

thread_local!(static CONTAINING: Cell<bool> = const { Cell::new(false) });

/// For a program's start. A contained panic is reported as a damaged file, so the default message would only mislead.
pub fn keep_quiet_about_contained_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !CONTAINING.get() {
            report(panic);
        }
    }));
}

/// The `parquet` crate panics on some damaged pages. This turns such a panic into an error.
pub fn contain_panics<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_containing = CONTAINING.replace(true);
    let result = catch_unwind(AssertUnwindSafe(decode));
    CONTAINING.set(was_containing);
    result.unwrap_or_else(|_| Err(Error::damaged("its Parquet data cannot be decoded")))
}
