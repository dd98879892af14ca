//! What a vacuum keeps, and how it goes on after a pause.

mod long_logs;
mod nested_tables;
mod progress;
mod retention;
