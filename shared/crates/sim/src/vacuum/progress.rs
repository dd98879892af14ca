//! What a compaction tells its progress bar.

use std::sync::{Arc, Mutex};

use dredger_ops::{Maintain, Options};
use dredger_sim_world::{DAYS, run};
use serde_json::json;

use crate::cloud::Cloud;
use crate::tables::Tables;

#[test]
fn a_sort_is_half_done_when_it_has_read_its_inputs() {
    run(async {
        const INPUTS: usize = 6;
        let cloud = Cloud::new(1, json!({"dredger.writers": "conditional"}));
        for _ in 0..INPUTS {
            cloud.world.lock().append(DAYS[0]);
        }
        let shares = Arc::new(Mutex::new(Vec::new()));
        let reported = shares.clone();
        let mut options = Options::default();
        options.settings.set("sort", "id").unwrap();
        options.progress = Some(Arc::new(move |done, total| {
            reported.lock().unwrap().push(100 * done / total);
        }));

        cloud.world.table().compact(&options).await.unwrap();

        let shares = shares.lock().unwrap();
        assert_eq!(shares[INPUTS - 1], 50, "{shares:?}");
        assert_eq!(shares.last(), Some(&100));
    });
}
