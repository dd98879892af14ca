//! Compresses a chunk's pages. Each waits a little, so that an idle core can help with a heavy column.
//!
//! What is written does not depend on which core does the work.

use std::collections::VecDeque;
use std::sync::Arc;

use dredger_base::Result;
use parking_lot::Mutex;
use parquet::basic::Compression;

use super::pages::Original;
use super::pages::codec::{Effort, compress};

/// How many pages may wait, for each core.
const WAITING_PER_THREAD: usize = 2;
/// A smaller page is compressed sooner than another core could be woken for it.
const SHARED_PAGE_BYTES: usize = 64 << 10;
/// While pages do not shrink, one in so many bytes is a probe, which is compressed in earnest.
const BYTES_PER_PROBE: usize = 1 << 20;

/// The bytes of a data page.
pub struct Body {
    pub bytes: Vec<u8>,
    pub unpacked_bytes: usize,
    /// The bytes of a V2 page's repetition and definition levels, which come first and are not compressed.
    pub v2_levels: Option<[usize; 2]>,
    is_packed: bool,
}

impl Body {
    pub fn unpacked(bytes: Vec<u8>, v2_levels: Option<[usize; 2]>) -> Self {
        Self {
            unpacked_bytes: bytes.len(),
            bytes,
            v2_levels,
            is_packed: false,
        }
    }

    pub fn carried(original: Original) -> Self {
        Self {
            bytes: original.body.to_vec(),
            unpacked_bytes: original.unpacked_bytes,
            v2_levels: original.v2_levels,
            is_packed: true,
        }
    }
}

struct Job {
    body: Body,
    codec: Compression,
    effort: Effort,
}

impl Job {
    /// Does nothing if it has been done.
    fn run(&mut self) -> Result<()> {
        let body = &mut self.body;
        if body.is_packed || self.codec == Compression::UNCOMPRESSED {
            return Ok(());
        }
        let level_bytes = body.v2_levels.iter().flatten().sum();
        let (levels, values) = body.bytes.split_at(level_bytes);
        let mut packed = compress(self.codec, self.effort, values)?;
        packed.splice(..0, levels.iter().copied());
        body.bytes = packed;
        body.is_packed = true;
        Ok(())
    }
}

/// Takes the pages of one chunk, and gives them back compressed, in order.
pub struct Compressor {
    codec: Compression,
    effort: Effort,
    /// They would get a token effort, but the data may have changed, so the next probe decides.
    deferred: Vec<Body>,
    waiting: VecDeque<Arc<Mutex<Job>>>,
    packed: Vec<Body>,
    pub packed_bytes: u64,
}

impl Compressor {
    pub fn new(codec: Compression, zstd_level: Option<i32>) -> Self {
        Self {
            codec,
            effort: zstd_level.map_or(Effort::Ordinary, Effort::Level),
            deferred: Vec::new(),
            waiting: VecDeque::new(),
            packed: Vec::new(),
            packed_bytes: 0,
        }
    }

    pub fn compress_dictionary(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        compress(self.codec, self.effort.unless_measured(), bytes)
    }

    /// Says that the pages to come are nothing like those so far.
    pub fn start_afresh(&mut self) -> Result<()> {
        self.probe()?;
        self.settle_all_but(0)?;
        self.effort = self.effort.unless_measured();
        Ok(())
    }

    pub fn add(&mut self, body: Body) -> Result<()> {
        if self.effort != Effort::Token {
            return self.enqueue(body, self.effort);
        }
        self.deferred.push(body);
        let bytes: usize = self.deferred.iter().map(|it| it.unpacked_bytes).sum();
        if bytes >= BYTES_PER_PROBE {
            self.probe()?;
        }
        Ok(())
    }

    /// What the last of the deferred pages gains decides the effort for the others.
    fn probe(&mut self) -> Result<()> {
        let Some(body) = self.deferred.pop() else {
            return Ok(());
        };
        let mut last = Job {
            body,
            codec: self.codec,
            effort: Effort::Ordinary,
        };
        last.run()?;
        let effort = Effort::suited_to(last.body.unpacked_bytes, last.body.bytes.len());
        for body in std::mem::take(&mut self.deferred) {
            self.enqueue(body, effort)?;
        }
        self.enqueue(last.body, last.effort)
    }

    fn enqueue(&mut self, body: Body, effort: Effort) -> Result<()> {
        let is_shared = !body.is_packed && body.bytes.len() >= SHARED_PAGE_BYTES;
        let codec = self.codec;
        let job = Arc::new(Mutex::new(Job {
            body,
            codec,
            effort,
        }));
        let mut most_waiting = 0;
        if is_shared {
            most_waiting = WAITING_PER_THREAD * rayon::current_num_threads();
            let job = job.clone();
            rayon::spawn(move || help_with(&job));
        }
        self.waiting.push_back(job);
        self.settle_all_but(most_waiting)
    }

    fn settle_all_but(&mut self, newest: usize) -> Result<()> {
        while self.waiting.len() > newest
            && let Some(oldest) = self.waiting.pop_front()
        {
            // While another core has it, this one can take those after it.
            let others = self.waiting.iter().take_while(|_| oldest.is_locked());
            others.for_each(|job| help_with(job));
            let mut job = oldest.lock();
            job.run()?;
            let bytes = std::mem::take(&mut job.body.bytes);
            if matches!(job.effort, Effort::Ordinary | Effort::Extra) {
                self.effort = Effort::suited_to(job.body.unpacked_bytes, bytes.len());
            }
            self.packed_bytes += bytes.len() as u64;
            self.packed.push(Body { bytes, ..job.body });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Body>> {
        self.probe()?;
        self.settle_all_but(0)?;
        Ok(self.packed)
    }
}

fn help_with(job: &Mutex<Job>) {
    if let Some(mut job) = job.try_lock() {
        // A job that fails stays undone, so its owner meets the error too.
        job.run().ok();
    }
}
