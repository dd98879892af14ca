//! Who gets the money that is left. Pure.
//!
//! A table whose work waits has a *bid*. A tenth of each day's money goes to those that have waited longest, an invocation
//! each, so that every table's turn comes. The rest goes to those that remove the most files for a dollar. Nothing needs to
//! schedule: whoever asks gets the same answer.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use dredger_base::{DAY, Memory, Time, age, dollars};
use dredger_store::prices;
use dredger_table::Budget;
use serde::{Deserialize, Serialize};

use crate::messages::Price;

const SHARE_FOR_WAITING: f64 = 0.1;

/// The work that waits in one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bid {
    pub table: String,
    pub budgets: Vec<Budget>,
    pub price: Price,
    /// What it needs to begin. Long work is paid for an invocation at a time.
    pub least_usd: f64,
    pub since: Time,
    pub renewed: Time,
}

impl Bid {
    /// For a function with this `memory`.
    pub fn new(
        table: String,
        budgets: Vec<Budget>,
        price: Price,
        memory: Memory,
        now: Time,
    ) -> Self {
        let of_an_invocation = prices::function_usd(memory.0, prices::LONGEST_INVOCATION_SECONDS);
        Self {
            table,
            budgets,
            price,
            least_usd: price.usd.min(of_an_invocation),
            since: now,
            renewed: now,
        }
    }

    fn files_for_a_dollar(&self) -> f64 {
        self.price.files as f64 / self.price.usd
    }

    /// Work that no day could pay for starts on half a day's money once it has waited, and later days pay the rest.
    fn needs_of(&self, budget: &Budget, now: Time) -> f64 {
        match age(self.since, now) >= DAY && self.least_usd > budget.usd / 2.0 {
            true => budget.usd / 2.0,
            false => self.least_usd,
        }
    }
}

/// The budget that holds some work back.
#[derive(Debug)]
pub struct Shortfall {
    budget: Budget,
    left: f64,
    price: Price,
}

impl Display for Shortfall {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let (cost, left) = (dollars(self.price.usd), dollars(self.left.max(0.0)));
        write!(
            formatter,
            "held back by {}: the work would cost {cost}, and {left} is left for it today (UTC)",
            self.budget
        )
    }
}

/// What a bid is given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grant {
    /// What it may spend.
    pub most_usd: f64,
    /// What is set aside for it.
    pub usd: f64,
    pub is_for_waiting: bool,
}

/// What is spent or reserved under one budget.
#[derive(Clone, Copy, Default)]
pub struct Taken {
    pub in_all: f64,
    pub for_waiting: f64,
}

/// By the rule of each budget.
pub type Takings<'a> = BTreeMap<&'a str, Taken>;

fn grant<'a>(
    bid: &'a Bid,
    is_for_waiting: bool,
    takings: &mut Takings<'a>,
    now: Time,
) -> Result<Grant, Shortfall> {
    let mut most_usd = if is_for_waiting {
        bid.least_usd
    } else {
        f64::INFINITY
    };
    for budget in &bid.budgets {
        let left = budget.usd - takings.entry(&budget.rule).or_default().in_all;
        if left <= 0.0 || left < bid.needs_of(budget, now) {
            let (budget, price) = (budget.clone(), bid.price);
            return Err(Shortfall {
                budget,
                left,
                price,
            });
        }
        most_usd = most_usd.min(left);
    }
    let usd = bid.price.usd.min(most_usd).max(bid.least_usd);
    for budget in &bid.budgets {
        let taken = takings.entry(&budget.rule).or_default();
        taken.in_all += usd;
        taken.for_waiting += if is_for_waiting { usd } else { 0.0 };
    }
    Ok(Grant {
        most_usd,
        usd,
        is_for_waiting,
    })
}

/// Each of `bids` in its turn, with what it gets.
pub fn allot<'a>(
    mut bids: Vec<&'a Bid>,
    mut takings: Takings<'a>,
    now: Time,
) -> Vec<(&'a Bid, Result<Grant, Shortfall>)> {
    let mut allotted = Vec::new();
    let mut others = Vec::new();
    bids.sort_by_key(|bid| (bid.since, &bid.table));
    for bid in bids {
        let has_some_for_waiting = |budget: &Budget| {
            let taken = takings
                .get(budget.rule.as_str())
                .map_or(0.0, |it| it.for_waiting);
            taken < SHARE_FOR_WAITING * budget.usd
        };
        let is_its_turn =
            age(bid.since, now) >= DAY && bid.budgets.iter().all(has_some_for_waiting);
        match is_its_turn.then(|| grant(bid, true, &mut takings, now)) {
            Some(Ok(granted)) => allotted.push((bid, Ok(granted))),
            _ => others.push(bid),
        }
    }
    others.sort_by(|a, b| b.files_for_a_dollar().total_cmp(&a.files_for_a_dollar()));
    for bid in others {
        allotted.push((bid, grant(bid, false, &mut takings, now)));
    }
    allotted
}
