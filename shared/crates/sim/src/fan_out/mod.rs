//! Jobs that workers share, in both formats.

mod backlog;
mod mishaps;
mod rounds;
mod simulation;
