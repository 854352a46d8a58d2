//! The ways in which a report can fail.

/// A result whose error is this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a report cannot be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Files cannot be paired, read or written.
    #[error(transparent)]
    Data(#[from] padcod_data::Error),
    /// A prediction cannot be scored.
    #[error("cannot score {stem}: {cause}")]
    Score {
        /// The image.
        stem: String,
        /// What is wrong with it.
        cause: padcod_metrics::Error,
    },
    /// Writing a table would replace a file of another kind.
    #[error(
        "{0} already exists and is not a table of scores; choose another name for the CSV file"
    )]
    NotScores(std::path::PathBuf),
    /// A threshold is out of range.
    #[error("the threshold must be at least 0 and below 1, not {0}")]
    Threshold(f64),
    /// Two methods, or two sets, have one name.
    #[error("two {kind} are called {name}; name them apart, as NAME=DIR")]
    SameName {
        /// `methods` or `sets`.
        kind: &'static str,
        /// The name.
        name: String,
    },
    /// A method has predictions for none of the sets.
    #[error("{folder} has no sub-folder for any set; each set's maps go in one named {}", sets.join(" or "))]
    NoMaps {
        /// The method's folder.
        folder: std::path::PathBuf,
        /// The sets' names.
        sets: Vec<String>,
    },
    /// There are no published scores under a name.
    #[error("no published row has `{name}` in its name; there are {}", known.join(", "))]
    NotQuoted {
        /// The name.
        name: String,
        /// Those that there are.
        known: Vec<String>,
    },
    /// A chart cannot be drawn.
    #[error("cannot draw a chart: {0}")]
    Chart(String),
    /// There is nothing to report on.
    #[error("a report needs at least one image")]
    NoImages,
}
