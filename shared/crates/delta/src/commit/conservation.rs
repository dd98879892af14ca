//! The last check of a commit: read back from its bytes, it must take out the inputs and put in the outputs, and no more.

use std::collections::HashMap;

use dredger_base::Result;
use dredger_table::{DataFile, not_conserved};

use super::actions::Swap;
use crate::log::{Action, Add, file_identity, num_records, parse_actions};

pub fn check_conservation(commit: &[u8], swaps: &[Swap]) -> Result<()> {
    let mut inputs: HashMap<u128, &Add> = HashMap::new();
    let mut outputs = HashMap::new();
    for swap in swaps {
        check_deleted_rows(swap)?;
        let partition = &swap.inputs[0].partition_values;
        for add in &swap.inputs {
            if inputs
                .insert(
                    file_identity(&add.path, add.deletion_vector.as_deref()),
                    add,
                )
                .is_some()
            {
                return Err(not_conserved(&format!(
                    "{} would be rewritten twice",
                    add.path
                )));
            }
        }
        for (output, vector) in swap.replacement.outputs.iter().zip(&swap.vectors) {
            outputs.insert(
                output.path.as_str(),
                (partition, output.contents.rows, *vector),
            );
        }
    }
    parse_actions(commit, &mut |action| {
        let (path, is_as_planned) = match action {
            Action::Remove(remove) => {
                let input = inputs.remove(&file_identity(
                    &remove.path,
                    remove.deletion_vector.as_deref(),
                ));
                (remove.path, input.is_some() && !remove.data_change)
            }
            Action::Add(add) => {
                let vector = add.deletion_vector.as_deref();
                let written = num_records(add.stats.as_deref())
                    .map(|rows| (&add.partition_values, rows, vector));
                let is_an_output = outputs
                    .remove(add.path.as_str())
                    .is_some_and(|it| Some(it) == written);
                (add.path, is_an_output && !add.data_change)
            }
            _ => return Ok(()),
        };
        if is_as_planned {
            Ok(())
        } else {
            Err(not_conserved(&format!(
                "it changes {path} in a way that was not planned"
            )))
        }
    })?;
    let unremoved = inputs.values().map(|add| add.path.as_str());
    let left_out = unremoved.chain(outputs.into_keys()).min();
    left_out.map_or(Ok(()), |path| {
        Err(not_conserved(&format!("it leaves out {path}")))
    })
}

/// The outputs' vectors must hide as many rows as the inputs' have gained since the plan.
fn check_deleted_rows(swap: &Swap) -> Result<()> {
    let planned = swap.replacement.inputs.iter();
    let dropped: u64 = planned.filter_map(|input| input.deleted_rows()).sum();
    let deleted: u64 = swap.inputs.iter().filter_map(|it| it.deleted_rows()).sum();
    let carried: u64 = swap.vectors.iter().flatten().map(|it| it.cardinality).sum();
    if dropped + carried != deleted {
        return Err(not_conserved(
            "its new files would not lack just the rows that are deleted",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use dredger_parquet::Output;
    use dredger_sim_world::{World, run};
    use dredger_table::{FileReplacement, NewFile, ScanScope, ScannedFile, Table, TableFormat};
    use serde_json::{Value, json};

    use super::*;
    use crate::format::Delta;
    use crate::snapshot::as_add;

    /// Of the one file of a table, by `merged` with seven rows.
    async fn replacement() -> FileReplacement {
        let world = World::new(0);
        world.lock().create(json!({}));
        world.lock().append("monday");
        let host = Arc::new(world.clone());
        let table = Table::new(
            world.folder("tables/events"),
            String::new(),
            Delta.profile(),
            host,
        );
        let mut inputs = Vec::new();
        let mut take = |scanned| {
            if let ScannedFile::Live(_, file) = scanned {
                inputs.push(file.into());
            }
        };
        let snapshot = Delta.load(&table, None).await.unwrap();
        snapshot
            .scan_files(&table, ScanScope::LiveFiles, &mut take)
            .await
            .unwrap();
        let started = table.host.now();
        let contents = Output {
            name: String::new(),
            size: 1,
            rows: 7,
            statistics: Vec::new(),
            row_group_offsets: Vec::new(),
            started,
            piece: None,
        };
        let output = NewFile {
            path: "merged".into(),
            key: String::new(),
            finished: started,
            contents,
        };
        FileReplacement {
            inputs,
            outputs: vec![output],
            row_map: Default::default(),
            tags: Vec::new(),
            is_ordered: false,
        }
    }

    #[test]
    fn a_commit_must_swap_the_inputs_for_the_outputs_and_no_more() {
        let replacement = run(replacement());
        let passes = |actions: &[&Value]| {
            let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
            let swap = Swap {
                replacement: &replacement,
                inputs: vec![as_add(&*replacement.inputs[0]).unwrap()],
                vectors: vec![None],
            };
            check_conservation(lines.as_bytes(), &[swap]).is_ok()
        };
        let remove = |path: &str| json!({"remove": {"path": path, "dataChange": false}});
        let add = |day: &str, rows: u64| {
            let stats = json!({"numRecords": rows}).to_string();
            json!({"add": {"path": "merged", "partitionValues": {"day": day}, "size": 1, "modificationTime": 0, "dataChange": false, "stats": stats}})
        };
        let (input, output) = (&remove(replacement.inputs[0].path()), &add("monday", 7));

        assert!(passes(&[input, output]));
        assert!(!passes(&[input]) && !passes(&[output]));
        assert!(!passes(&[input, output, output]) && !passes(&[input, output, &remove("other")]));
        assert!(!passes(&[input, &add("tuesday", 7)]) && !passes(&[input, &add("monday", 6)]));
    }
}
