//! What the handlers send each other.

mod errand;
mod job;
mod notice;
mod queue;

pub use self::errand::{Duty, Errand};
pub use self::job::{
    Job, MAX_HOPS, MESSAGE_FORMAT_VERSION, Price, Reason, Task, check_version, lane_of,
};
pub use self::notice::Notice;
pub use self::queue::{
    Function, Lane, MAX_DELAY, Message, Queues, decode_message, malformed, parse_body,
};
