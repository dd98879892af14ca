//! The day's spending in the state, which every job under a budget changes.

use std::time::Duration;

use dredger_base::{Error, Result};
use dredger_store::{Document, Edit, Stored};
use dredger_table::{OpenTable, Rules};

use super::bids::Bid;
use super::spending::Spending;
use crate::context::Pipeline;
use crate::messages::Price;

const MAX_ATTEMPTS: u32 = 20;
const LONGEST_FIRST_PAUSE: Duration = Duration::from_millis(50);

impl Pipeline {
    fn spending_document(&self) -> Document<Spending> {
        Document::at(&self.state.folder, "budget/spending.json")
    }

    /// If it cannot be read, nobody knows what is left. That holds the work, and says so.
    fn current_spending(&self, stored: Stored<Spending>) -> Result<Spending> {
        let spending = match stored {
            Stored::Found(spending) => spending,
            Stored::Absent => Spending::default(),
            Stored::Damaged(_) | Stored::OfUnknownVersion => {
                return Err(Error::transient("it is damaged, or of a later release")
                    .with_remedy("delete it, and the day's budgets start afresh")
                    .about(self.spending_document().url()));
            }
        };
        Ok(spending.moved_to(self.host.now()))
    }

    pub(crate) async fn spending(&self) -> Result<Spending> {
        self.current_spending(self.spending_document().load().await?)
    }

    /// `change` may be shown its own result.
    pub(crate) async fn amend_spending<R>(
        &self,
        change: impl Fn(&mut Spending) -> R + Sync,
    ) -> Result<R> {
        let edit = async |stored| {
            let before = self.current_spending(stored)?;
            let mut spending = before.clone();
            let outcome = change(&mut spending);
            Ok(match spending == before {
                true => Edit::Keep(outcome),
                false => Edit::Save(spending, outcome),
            })
        };
        // All of a stack's jobs meet here, so those that lose a race spread out before they try again.
        for attempt in 1..=MAX_ATTEMPTS {
            if let Some(outcome) = self.spending_document().update_once(&edit).await? {
                return Ok(outcome);
            }
            let chance = self.host.new_id().as_u128() as u8;
            tokio::time::sleep(LONGEST_FIRST_PAUSE * attempt * chance.into() / 256).await;
        }
        Err(Error::transient("other jobs kept changing it").about(self.spending_document().url()))
    }

    /// `None` if no budget covers the table.
    pub(crate) fn bid_for(&self, table: &OpenTable, rules: &Rules, price: Price) -> Option<Bid> {
        let budgets = rules.budgets_for(&self.readings(table));
        let (memory, now) = (self.priced_memory(), self.host.now());
        (!budgets.is_empty()).then(|| Bid::new(table.url(), budgets, price, memory, now))
    }
}
