//! The versioned document in which all state is kept.

use dredger_sim_world::{World, run};
use dredger_store::{Document, Edit, Stored, Versioned};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Counter {
    count: u32,
}

impl Versioned for Counter {
    const VERSION: u32 = 3;
}

const KEY: &str = "state/counter.json";

fn counter(world: &World) -> Document<Counter> {
    Document::at(&world.folder("state"), "counter.json")
}

async fn add_one(stored: Stored<Counter>) -> dredger_base::Result<Edit<Counter, u32>> {
    let count = stored.found().unwrap_or_default().count + 1;
    Ok(Edit::Save(Counter { count }, count))
}

#[test]
fn damage_is_told_from_absence_and_from_a_later_version() {
    run(async {
        let world = World::new(0);
        let holding = async |text: &'static str| {
            world.lock().plant(KEY, text);
            counter(&world).load().await.unwrap()
        };
        assert!(matches!(counter(&world).load().await, Ok(Stored::Absent)));
        assert!(matches!(holding("{").await, Stored::Damaged(_)));
        assert!(matches!(
            holding(r#"{"count": 1}"#).await,
            Stored::Damaged(_)
        ));
        let later = holding(r#"{"version": 4, "count": "many"}"#).await;
        assert!(matches!(later, Stored::OfUnknownVersion));
        let ours = holding(r#"{"version": 3, "count": 7}"#).await;
        assert_eq!(ours.found().unwrap().count, 7);
    });
}

#[test]
fn an_update_starts_again_from_what_a_rival_saved() {
    run(async {
        let world = World::new(0);
        let rival = r#"{"version": 3, "count": 10}"#;
        world
            .lock()
            .hooks
            .push(("PUT", Box::new(move |inner| inner.plant(KEY, rival))));

        assert_eq!(counter(&world).update(add_one).await.unwrap(), Some(11));
        assert_eq!(world.lock().objects[KEY].0, r#"{"version":3,"count":11}"#);
    });
}

#[test]
fn an_update_that_always_loses_gives_up_and_overwrites_nothing() {
    run(async {
        let world = World::new(0);
        let outraced = |stored| {
            let rival = format!("rival {}", world.lock().requests.len());
            world.lock().plant(KEY, rival);
            add_one(stored)
        };

        assert_eq!(counter(&world).update(outraced).await.unwrap(), None);
        assert!(world.lock().objects[KEY].0.starts_with(b"rival"));
    });
}
