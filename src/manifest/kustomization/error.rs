//! Why a folder cannot be built.

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    /// This says what is wrong and the remedy, and quotes no value.
    pub problem: String,
    /// A later commit may yet bring such a file.
    pub is_missing_file: bool,
}

impl Error {
    /// Names the file or the field in which the problem lies.
    pub(super) fn within(self, place: &str) -> Self {
        Self { problem: format!("{place}: {}", self.problem), ..self }
    }
}

impl<T: Into<String>> From<T> for Error {
    fn from(problem: T) -> Self {
        Self { problem: problem.into(), is_missing_file: false }
    }
}
