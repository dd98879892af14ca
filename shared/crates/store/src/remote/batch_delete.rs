//! Deleting in batches, in a store that may refuse batches, as OneLake has.

use async_trait::async_trait;
use dredger_base::{Failure, Result};
use futures::{StreamExt, stream};

const DELETES_AT_ONCE: usize = 16;

/// The two ways in which a store deletes. An absent key counts as deleted.
#[async_trait]
pub trait Deletes: Send + Sync {
    /// Returns the keys that are not known to be gone.
    async fn delete_batch(&self, keys: &[String]) -> Vec<String>;

    async fn delete_one(&self, key: &str) -> Result<()>;
}

/// Serves [`Store::delete`](crate::Store::delete). What a batch leaves is tried singly, which also gives each key its
/// own cause of failure.
pub async fn delete(store: &dyn Deletes, keys: &[String]) -> Vec<Failure> {
    let left = store.delete_batch(keys).await;
    let delete_one = |key: String| async move {
        let error = store.delete_one(&key).await.err()?;
        Some(Failure::new(key, error))
    };
    let results = stream::iter(left).map(delete_one).buffered(DELETES_AT_ONCE);
    let results: Vec<Option<Failure>> = results.collect().await;
    results.into_iter().flatten().collect()
}
