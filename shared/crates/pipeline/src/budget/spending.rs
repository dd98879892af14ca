//! What has been spent and reserved today, and which tables wait for money. Pure.

use std::collections::BTreeMap;

use dredger_base::{DAY, HOUR, Time, age};
use dredger_store::Versioned;
use dredger_table::Budget;
use serde::{Deserialize, Serialize};

use super::bids::{Bid, Grant, Shortfall, Takings, allot};

/// A job that has not been heard from for this long has died, and is taken to have spent what it reserved.
const RESERVED_FOR_HOURS: u32 = 3;
/// A bid that no sweep renews is of a table that has gone.
const BID_FOR_HOURS: u32 = 25;
const CHARGES_TO_REMEMBER: usize = 50;

/// What has been spent under one budget today.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    /// With what earlier days overspent.
    automatic: f64,
    manual: f64,
    /// What has been granted to tables because they had waited.
    for_waiting: f64,
    /// The budget, when it was last charged.
    daily: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reservation {
    budgets: Vec<Budget>,
    usd: f64,
    is_manual: bool,
    renewed: Time,
}

/// What one invocation of a job has spent.
pub struct Charge {
    pub job: String,
    pub budgets: Vec<Budget>,
    pub usd: f64,
    pub is_manual: bool,
    pub is_last: bool,
    /// Tells it from the job's other invocations.
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    /// In UTC, since 1970.
    day: i64,
    /// By the rule of their budget.
    accounts: BTreeMap<String, Account>,
    /// By the job's id.
    reservations: BTreeMap<String, Reservation>,
    /// By the table's URL.
    bids: BTreeMap<String, Bid>,
    /// The latest charges, since a save that is retried may have landed.
    charged: Vec<(String, Time)>,
}

impl Versioned for Spending {
    const VERSION: u32 = 1;
}

impl Spending {
    /// Moves on to the day of `now`.
    pub fn moved_to(mut self, now: Time) -> Self {
        let today = now.timestamp().div_euclid(DAY.as_secs() as i64);
        if today > self.day {
            let days = (today - self.day) as f64;
            for account in self.accounts.values_mut() {
                account.automatic -= days * account.daily;
                account.manual = 0.0;
                account.for_waiting = 0.0;
            }
            self.accounts.retain(|_, account| account.automatic > 0.0);
            self.day = today;
        }
        let is_dead =
            |_: &String, it: &mut Reservation| age(it.renewed, now) > HOUR * RESERVED_FOR_HOURS;
        for (_, dead) in Vec::from_iter(self.reservations.extract_if(.., is_dead)) {
            self.spend(&dead.budgets, dead.usd, dead.is_manual);
        }
        self.bids
            .retain(|_, bid| age(bid.renewed, now) < HOUR * BID_FOR_HOURS);
        self
    }

    fn spend(&mut self, budgets: &[Budget], usd: f64, is_manual: bool) {
        for budget in budgets {
            let account = self.accounts.entry(budget.rule.clone()).or_default();
            account.daily = budget.usd;
            match is_manual {
                true => account.manual += usd,
                false => account.automatic += usd,
            }
        }
    }

    fn takings(&self) -> Takings<'_> {
        let mut takings = Takings::new();
        for (rule, account) in &self.accounts {
            let taken = takings.entry(rule).or_default();
            taken.in_all = account.automatic + account.manual;
            taken.for_waiting = account.for_waiting;
        }
        for reservation in self.reservations.values() {
            for budget in &reservation.budgets {
                takings.entry(&budget.rule).or_default().in_all += reservation.usd;
            }
        }
        takings
    }

    /// `bid`, with the waiting time of its table's earlier one.
    fn with_seniority(&self, mut bid: Bid) -> Bid {
        bid.since = self
            .bids
            .get(&bid.table)
            .map_or(bid.since, |earlier| earlier.since);
        bid
    }

    /// What the work of `bid` would get now, beside the other tables'.
    pub fn allowance(&self, bid: Bid, now: Time) -> Result<Grant, Shortfall> {
        let bid = self.with_seniority(bid);
        let others = self.bids.values().filter(|other| other.table != bid.table);
        let allotted = allot(others.chain([&bid]).collect(), self.takings(), now);
        let own = allotted.into_iter().find(|(it, _)| it.table == bid.table);
        own.map_or(Ok(Grant::default()), |(_, grant)| grant)
    }

    /// The tables whose bids the money reaches, each in its turn.
    pub fn winners(&self, now: Time) -> Vec<String> {
        let allotted = allot(self.bids.values().collect(), self.takings(), now);
        let winners = allotted.into_iter().filter(|(_, grant)| grant.is_ok());
        winners.map(|(bid, _)| bid.table.clone()).collect()
    }

    pub fn post(&mut self, bid: Bid) {
        let bid = self.with_seniority(bid);
        // An unchanged bid is not worth a write each time.
        let is_known = |earlier: &Bid| {
            (&earlier.budgets, earlier.price) == (&bid.budgets, bid.price)
                && age(earlier.renewed, bid.renewed) < HOUR
        };
        if !self.bids.get(&bid.table).is_some_and(is_known) {
            self.bids.insert(bid.table.clone(), bid);
        }
    }

    pub fn withdraw(&mut self, table: &str) {
        self.bids.remove(table);
    }

    /// Sets aside for a job what `bid` is granted. Otherwise the bid waits.
    pub fn reserve(&mut self, job: &str, bid: Bid, now: Time) -> Result<Grant, Shortfall> {
        // Its earlier hop may have left one.
        self.reservations.remove(job);
        let grant = self.allowance(bid.clone(), now);
        let grant = grant.inspect_err(|_| self.post(bid.clone()))?;
        self.withdraw(&bid.table);
        for budget in bid.budgets.iter().filter(|_| grant.is_for_waiting) {
            self.accounts
                .entry(budget.rule.clone())
                .or_default()
                .for_waiting += grant.usd;
        }
        self.set_aside(job, bid.budgets, grant.usd, false, now);
        Ok(grant)
    }

    /// Replaces the job's reservation, whatever is left.
    pub fn set_aside(
        &mut self,
        job: &str,
        budgets: Vec<Budget>,
        usd: f64,
        is_manual: bool,
        now: Time,
    ) {
        let reservation = Reservation {
            budgets,
            usd,
            is_manual,
            renewed: now,
        };
        self.reservations.insert(job.into(), reservation);
    }

    pub fn charge(&mut self, charge: &Charge) {
        let identity = (charge.job.clone(), charge.at);
        if self.charged.contains(&identity) {
            return;
        }
        self.charged.insert(0, identity);
        self.charged.truncate(CHARGES_TO_REMEMBER);
        self.spend(&charge.budgets, charge.usd, charge.is_manual);
        if charge.is_last {
            self.reservations.remove(&charge.job);
        } else if let Some(reservation) = self.reservations.get_mut(&charge.job) {
            reservation.usd = (reservation.usd - charge.usd).max(0.0);
            reservation.renewed = charge.at;
        }
    }
}
