//! Waiting for any object, reading fields of it, and exporting them.

mod export;
mod fields;
mod gate;
mod plan;
mod reconcile;
mod tree;

pub use export::Export;
pub use fields::{Awaited, Reading, Values};
