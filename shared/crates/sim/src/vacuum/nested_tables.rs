//! Vacuum leaves alone the tables, of any format, inside the table's folder.

use dredger_base::DAY;
use dredger_ops::{Maintain, Options};
use dredger_sim_world::{TABLE, run};
use dredger_store::UnfinishedUpload;
use serde_json::json;
use tokio::time::sleep;

use crate::cloud::Cloud;
use crate::tables::{Tables, options_with};

const MARKERS: [&str; 3] = [
    "_delta_log/00000000000000000000.json",
    ".hoodie/hoodie.properties",
    "metadata/v1.metadata.json",
];

fn plant(cloud: &Cloud, path: &str) {
    cloud.world.lock().plant(&format!("{TABLE}{path}"), "");
}

#[test]
fn a_nested_table_is_found_wherever_the_listing_stands() {
    for marker in MARKERS {
        for cursor in [None, Some("inner/data/")] {
            run(async {
                let cloud = Cloud::new(1, json!({}));
                plant(&cloud, &format!("inner/{marker}"));
                // So many that a round of deletes comes due among the manifests, before the marker.
                for number in 0..7_500 {
                    plant(&cloud, &format!("inner/data/{number}.parquet"));
                }
                for number in 0..1_500 {
                    plant(&cloud, &format!("inner/metadata/{number}.avro"));
                }
                sleep(8 * DAY).await;
                let options = options_with(|it| it.resume_from = cursor.map(String::from));

                let report = cloud.world.table().vacuum(&options).await.unwrap();

                assert_eq!(report.files_deleted, 0, "{marker}");
                assert_eq!(report.nested_tables, ["inner"]);
            });
        }
    }
}

#[test]
fn the_uploads_of_a_nested_table_are_left() {
    for marker in MARKERS {
        run(async {
            let cloud = Cloud::new(1, json!({}));
            plant(&cloud, &format!("inner/{marker}"));
            let started = cloud.world.lock().now();
            for folder in ["inner", "day=1"] {
                cloud.world.lock().uploads.push(UnfinishedUpload {
                    key: format!("{TABLE}{folder}/x.parquet"),
                    id: folder.into(),
                    started,
                });
            }
            sleep(8 * DAY).await;

            let table = cloud.world.table();
            let report = table.vacuum(&Options::default()).await.unwrap();

            assert_eq!(report.uploads_aborted, 1, "{marker}");
            assert_eq!(cloud.world.lock().uploads[0].id, "inner");
        });
    }
}
