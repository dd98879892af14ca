//! What the handlers send each other.

mod job;
mod notice;
mod queue;

pub use self::job::{Job, MAX_HOPS, MESSAGE_FORMAT_VERSION, Reason, Task, check_version};
pub use self::notice::Notice;
pub use self::queue::{
    Function, Lane, MAX_DELAY, Message, Queues, decode_message, malformed, parse_body,
};
