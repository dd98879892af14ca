//! A *fan-out*: one plan that many workers carry out, and that one committer commits. No queue is known here.
//!
//! The plan is divided into *shares*. A worker turns one into files and a *receipt*, and never commits. A sort that is
//! too large for one share takes three *stages*: sampling, splitting by range, and sorting each range.

mod basis;
mod divide;
mod forecast;
mod land;
mod ranges;
mod share;
mod work;

pub use self::basis::{Basis, FanOut, Pinned};
pub use self::divide::{Divider, Division, is_large};
pub use self::forecast::forecast_alone;
pub use self::land::Finished;
pub use self::ranges::Ranges;
pub use self::share::{Outline, Receipt, Share, Sort, Work};
