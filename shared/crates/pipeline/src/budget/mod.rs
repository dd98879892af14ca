//! Holds automatic compaction to the budgets in the rules, and gives the money to the work that gains most.

mod bids;
mod price;
mod purse;
mod spending;
#[cfg(test)]
mod tests;

pub use self::bids::Bid;
pub use self::price::{load_of, overhead, price_of, total_price};
pub use self::spending::{Charge, Spending};
