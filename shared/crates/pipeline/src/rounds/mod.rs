//! Jobs that workers share. Nothing waits for anything: each step is a message, and may be lost, repeated or late.
//!
//! A hop that finds its plan worth sharing stores the shares, and begins a *round*. Each worker's message takes one of the
//! table's lanes, and sends the next share of that lane when it is done. The last to finish calls the committer, which
//! takes the job's own lane. When all is committed, the job goes on to its next hop, and plans again.

mod begin;
mod collect;
mod commit;
mod errands;
mod worker;
