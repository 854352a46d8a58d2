//! Scores for saved or fresh predictions, and ways to show them: tables, charts and pages.
//!
//! ```no_run
//! let evaluation = padcod_report::score_folders("predictions", "data/test/GT")?;
//! println!("S = {:.3}", evaluation.summary.scores.s_measure);
//! evaluation.write_csv("scores.csv")?;
//! # Ok::<(), padcod_report::Error>(())
//! ```

mod chart;
mod comparison;
mod error;
mod escape;
mod evaluation;
mod groups;
mod heat_map;
mod interpolate;
mod page;
mod protocol;
mod sheet;
mod table;
mod tables;
mod tensorboard;

pub use chart::Chart;
pub use comparison::{Comparison, MainTable, Method, Quoted, Report};
pub use error::{Error, Result};
pub use evaluation::{Evaluation, ImageScores, score_folders};
pub use groups::{Group, Grouping};
pub use heat_map::HeatMap;
pub use page::{Figure, Page};
pub use protocol::Protocol;
pub use sheet::{SheetRow, picture_sheet};
pub use table::Table;
pub use tables::check_csv_path;
pub use tensorboard::EventFile;
