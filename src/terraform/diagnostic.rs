//! Errors and warnings as the CLI shows them.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub is_error: bool,
    pub summary: String,
    pub detail: String,
    pub path: Path,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl fmt::Display) -> Self {
        Self { is_error: true, summary: summary.into(), detail: detail.to_string(), path: Path::default() }
    }

    pub fn warning(summary: impl Into<String>, detail: impl fmt::Display) -> Self {
        Self::error(summary, detail).into_warning()
    }

    pub fn into_warning(self) -> Self {
        Self { is_error: false, ..self }
    }

    /// The CLI then quotes that line of the configuration.
    pub fn at(self, path: &Path) -> Self {
        Self { path: path.clone(), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub(super) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Attribute(String),
    Key(String),
    Index(usize),
}

impl Path {
    pub fn attribute(&self, name: &str) -> Self {
        self.then(Step::Attribute(name.to_owned()))
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Attribute(name) if position == 0 => write!(f, "{name}"),
            Step::Attribute(name) => write!(f, ".{name}"),
            Step::Key(key) => write!(f, "[{key:?}]"),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
