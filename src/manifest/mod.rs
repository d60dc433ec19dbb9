//! Kubernetes objects as data: no I/O and no clock.

pub mod admission;
pub mod alternatives;
mod data;
pub mod defaults;
mod documents;
pub mod exports;
mod field_path;
pub mod health;
pub mod kinds;
pub mod kustomization;
pub mod leaves;
mod limits;
mod object;
pub mod owned;
pub mod patch;
pub mod rendering;
mod scalar;
mod set;
pub mod validation;
mod vocabulary;
pub mod yaml;

pub use data::INVENTORY_SECRET;
pub use documents::{Document, Error, Origin, Role, read_documents, read_documents_within, read_file};
pub use field_path::FieldPath;
pub use limits::Copies;
pub use object::{Id, Object, Reference, array, digest, text};
pub use set::ObjectSet;
pub use vocabulary::Vocabulary;
