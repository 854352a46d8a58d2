//! Sharing adapters across kinds of camouflage: the second half of the paper.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//!
//! use padcod_data::Dataset;
//! use padcod_studies::multitask::{Multitask, TaskList, Tasks};
//! use padcod_studies::{Runner, Shard};
//!
//! let (train, test) = (Dataset::open("CAMO/Images/Train")?, Dataset::open("CAMO/Images/Test")?);
//! let tasks = Tasks::by_lists(&train, &test, &[TaskList::new("camo")])?;
//! let study = Multitask::new(tasks, Default::default())?;
//!
//! # let engine = padcod_ops::Engine::with_dtype_or_fastest(&candle_core::Device::Cpu, None)?;
//! let runner = Runner::new("study", &engine)?;
//! let results = runner.complete(&study, Shard::WHOLE, |_| ControlFlow::Continue(()))?;
//! println!("{}", study.findings(&results));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod draws;
mod estimate;
mod file;
mod findings;
mod list;
mod plan;
mod runs;
mod tables;
mod tasks;

pub use draws::Draws;
pub use estimate::Estimate;
pub use file::StudyFile;
pub use findings::{CrossTask, Difference, Findings, ProtocolScores, TaskScore, Transfer};
pub use list::TaskList;
pub use plan::{Plan, PlannedRun, TaskSize};
pub use runs::{Multitask, Settings, TaskProtocol};
pub use tasks::{Task, Tasks};
