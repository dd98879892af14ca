//! What the pipeline keeps between invocations.

mod confirmed;
mod copies;
mod folder;
mod local;
mod records;
mod rules_file;
mod watch_record;

pub use self::confirmed::{Confirmation, Confirmed};
pub use self::folder::State;
pub use self::local::{claim_state, local_folder, local_key};
pub use self::records::{REFUSAL, Record, SUCCESS, Scope};
pub use self::rules_file::{RULES_NAME, RulesFile};
pub use self::watch_record::WatchRecord;
