//! Lets `--wait` see how far a manual job has come that one worker does alone.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use dredger_ops::Compaction;
use parking_lot::Mutex;

use crate::context::Pipeline;
use crate::messages::{Job, Reason};
use crate::state::Headway;

const INTERVAL: Duration = Duration::from_secs(5);

impl Pipeline {
    /// What it returns never ends, and stores the compaction's progress for as long as it is awaited.
    pub(super) fn report_headway(
        &self,
        job: &Job,
        compaction: &mut Compaction,
    ) -> impl Future<Output = Infallible> + use<> {
        let latest: Arc<Mutex<Option<Headway>>> = Arc::default();
        let (noted, began) = (latest.clone(), self.host.now());
        if job.reason == Reason::Manual {
            compaction.progress = Some(Arc::new(move |bytes_done, bytes_in_all| {
                *noted.lock() = Some(Headway {
                    bytes_done,
                    bytes_in_all,
                    began,
                });
            }));
        }
        let document = self.state.headway(&job.id());
        async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let news = latest.lock().take();
                if let Some(headway) = news {
                    // Nothing depends on it.
                    let _ = document.overwrite(&headway).await;
                }
            }
        }
    }
}
