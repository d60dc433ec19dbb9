//! What reading a document gives.

use serde_json::Value;

/// Never quotes the text, which may be secret.
#[derive(Debug, thiserror::Error)]
#[error("document {document}, line {line}: {problem}")]
pub struct Error {
    pub document: usize,
    pub line: usize,
    pub problem: String,
}

/// A document that is not empty. Its number and first line count from 1.
pub struct Parsed {
    pub number: usize,
    pub line: usize,
    pub value: Value,
}
