//! A second table, which borrows the first one's files as a shallow clone does.

use serde_json::{Value, json};

use crate::model::TABLE;
use crate::world::Inner;

const CLONE: &str = "tables/copies/events/";

impl Inner {
    /// Replaces any earlier clone with one of the latest version. It is left out of automatic work.
    pub fn clone_table(&mut self) {
        self.drop_clone();
        let latest = self.model.latest().clone();
        let mut metadata = Value::clone(&latest.metadata);
        metadata["id"] = self.random.u64(..).to_string().into();
        metadata["configuration"] = json!({"dredger.enabled": "false"});
        let mut actions = vec![
            json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}),
            json!({"metaData": metadata}),
        ];
        for (path, add) in latest
            .files
            .iter()
            .filter(|(_, add)| add["deletionVector"].is_null())
        {
            let mut add = Value::clone(add);
            add["path"] = format!("s3://my-lake/{TABLE}{path}").into();
            actions.push(json!({"add": add}));
            self.model.borrowed.insert(format!("{TABLE}{path}"));
        }
        let commit: String = actions.iter().map(|action| format!("{action}\n")).collect();
        self.plant(&format!("{CLONE}_delta_log/{:020}.json", 0), commit);
    }

    pub fn drop_clone(&mut self) {
        self.objects.retain(|key, _| !key.starts_with(CLONE));
        self.model.borrowed.clear();
    }
}
