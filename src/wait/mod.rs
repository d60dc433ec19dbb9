//! Waiting for any object, reading fields of it, and exporting them.

mod export;
mod fields;
mod plan;

pub use export::Export;
pub use fields::{Awaited, Reading, Values};
