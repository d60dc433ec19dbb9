//! Plugin protocol 6 behind plain Rust types. Nothing here knows of Flux, and no wire type leaves this module.

mod codec;
mod diagnostic;
mod field;
mod identity;
mod messages;
mod replacement;
mod report;
mod resource;
mod schema;
mod secrets;
mod server;
mod spelling;
mod texts;
mod value;
mod wire;

pub use diagnostic::{Diagnostic, Path};
pub(crate) use field::attributes;
pub use field::{Field, List, Map, Set, Shape};
pub use identity::IdentityPart;
pub use report::Report;
pub use resource::{Call, Change, DataSource, Ephemeral, Failure, Function, Listing, Provider, Resource, Stored};
pub use schema::{Attribute, Block, Kind, Nesting, Schema, computed, optional, required};
pub use server::routes;
pub use value::{Type, Value};
