//! Under a budget, a sweep first hears the bid of every table, and then starts the work that the money reaches.

use std::collections::BTreeMap;

use dredger_base::{Deadline, Result};
use dredger_table::{OpenTable, Rules};
use futures::{StreamExt, stream};

use super::handler::TABLES_AT_ONCE;
use crate::budget::Spending;
use crate::context::Pipeline;
use crate::count::Refreshed;
use crate::ledger::Occasion;

impl Pipeline {
    /// `visited` has each table with what the sweep made of it. Returns how the refresh of each winner ended.
    pub(super) async fn start_best_work(
        &self,
        visited: Vec<(OpenTable, Refreshed)>,
        rules: &Rules,
        deadline: Deadline,
    ) -> Result<Vec<Result<Refreshed>>> {
        let post = |spending: &mut Spending| {
            for (table, refreshed) in &visited {
                match &refreshed.bid {
                    Some(bid) => spending.post(bid.clone()),
                    // It keeps its place while it waits for a gap between MERGEs.
                    None if refreshed.has_work => {}
                    None => spending.withdraw(&table.url()),
                }
            }
            spending.winners(self.host.now())
        };
        let winners = deadline.bound(self.amend_spending(post)).await?;
        let tables = visited.into_iter().map(|(table, _)| (table.url(), table));
        let mut tables: BTreeMap<String, OpenTable> = tables.collect();
        let winners: Vec<OpenTable> = winners
            .iter()
            .filter_map(|url| tables.remove(url))
            .collect();
        let start = |table: OpenTable| async move {
            self.refresh_ledger(&table, rules, Occasion::Sweep, false, deadline)
                .await
        };
        let starting = stream::iter(winners).map(start).buffered(TABLES_AT_ONCE);
        Ok(starting.boxed().collect().await)
    }
}
