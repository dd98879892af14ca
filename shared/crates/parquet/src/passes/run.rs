//! Goes over the inputs in passes. A pass ends at a fault, or when it has taken all the inputs of one protection.
//!
//! The first pass joins inside the store what can be joined there, and leaves everything else to the later ones.

use std::sync::Arc;

use dredger_base::Result;

use super::ordered::rewrite_in_arrival_order;
use crate::fault::{Culprit, Fault};
use crate::in_store::join_in_store;
use crate::job::{Emit, Event, Rewrite};
use crate::pace::Pace;
use crate::raw::Footer;
use crate::read::Input;
use crate::sort::rewrite_sorted_group;
use crate::write::{Care, PassProgress, ResultWriter};

impl Rewrite {
    /// Rewrites `inputs` in their order, for as long as there is time. Each result is announced when it is finished.
    pub async fn run(mut self, mut inputs: Vec<Arc<Input>>, emit: Emit<'_>) -> Result<()> {
        let mut pace = Pace::new(self.deadline, self.layout.is_some());
        let mut progress = PassProgress::default();
        if self.schema.may_shred
            && let Some(first) = inputs.first()
        {
            self.adopt_shredding(first).await?;
        }
        let mut may_join = self.layout.is_none() && self.folder.store.capabilities().copies_parts;
        while !inputs.is_empty() {
            if pace.is_time_to_stop() && progress.has_finished_a_result {
                break;
            }
            let mut writer = ResultWriter::new(&self, progress, emit);
            let alike = protected_like_the_first(&inputs);
            let pass = match &self.layout {
                Some(layout) => rewrite_sorted_group(layout, &alike, &mut writer, &pace).await,
                None if may_join => join_in_store(&alike, &mut writer, &pace).await,
                None => rewrite_in_arrival_order(&alike, &mut writer, &mut pace).await,
            };
            may_join = false;
            if pass.is_err() {
                // Some of the culprit's rows may be in the result already, so it starts again.
                writer.abandon().await;
            }
            progress = writer.progress;
            if let Err(fault) = pass {
                self.work_around(fault, &mut progress, emit)?;
            }
            inputs.retain(|input| !progress.done.contains(&input.id));
        }
        Ok(())
    }

    /// See `shredding.rs`.
    async fn adopt_shredding(&mut self, input: &Input) -> Result<()> {
        let tail = input.file.tail().await;
        let adopted = tail.and_then(|tail| {
            let footer = Footer::parse(&tail, &self.schema.schemas)?;
            self.schema.shredded_like(&footer)
        });
        match adopted {
            Ok(schema) => self.schema = Arc::new(schema),
            // The first pass will report it.
            Err(error) if error.is_permanent() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Arranges that the next pass does not meet the same fault.
    fn work_around(
        &mut self,
        fault: Fault,
        progress: &mut PassProgress,
        emit: Emit<'_>,
    ) -> Result<()> {
        match fault.culprit {
            Culprit::Unknown => return Err(fault.error),
            Culprit::Input(input) => {
                progress.done.insert(input);
                progress.suspects_inputs = true;
                emit(Event::Skipped(input, fault.error));
            }
            Culprit::SlowInput(input) => {
                progress.done.insert(input);
                emit(Event::TooSlow(input));
            }
            Culprit::RequiredField(path) => {
                let relaxed = self.schema.allowing_nulls_in(&path)?;
                if relaxed.strict == self.schema.strict {
                    return Err(fault.error);
                }
                self.schema = Arc::new(relaxed);
            }
            Culprit::Shredding(stored) => {
                self.schema = Arc::new(self.schema.agreeing_with(&stored)?)
            }
            Culprit::Growth(_) if progress.care == Care::Usual => progress.care = Care::Thorough,
            Culprit::Growth(inputs) => {
                progress.done.extend(&inputs);
                // One warning is enough for them all.
                let mut warning = Some(fault.error);
                for input in inputs {
                    let skipped = warning.take().map(|error| Event::Skipped(input, error));
                    emit(skipped.unwrap_or(Event::Unchanged));
                }
            }
        }
        Ok(())
    }
}

/// Leaves out the inputs that an earlier pass has shown to be under another key, so that they are not read in vain.
fn protected_like_the_first(inputs: &[Arc<Input>]) -> Vec<Arc<Input>> {
    let first = inputs.first().and_then(|input| input.file.protection());
    let is_alike = |input: &&Arc<Input>| {
        first
            .zip(input.file.protection())
            .is_none_or(|(a, b)| a.is_alike(b))
    };
    inputs.iter().filter(is_alike).cloned().collect()
}
