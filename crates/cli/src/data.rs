//! `padcod data`, and the flags that name labelled photos.

use std::path::PathBuf;

use padcod::{Dataset, Synth};
use serde_json::json;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Labelled {
    /// Folders that hold images/ and masks/, or another known layout
    #[arg(long, value_name = "DIR", num_args = 1..)]
    data: Vec<PathBuf>,

    /// A folder of photos under any name, with --masks
    #[arg(long, value_name = "DIR", requires = "masks")]
    images: Option<PathBuf>,

    /// Their masks
    #[arg(long, value_name = "DIR", requires = "images")]
    masks: Option<PathBuf>,
}

impl Labelled {
    /// These folders, or `others` if no flag names any.
    pub fn or(self, others: Vec<PathBuf>) -> Self {
        if self.data.is_empty() && self.images.is_none() {
            Self { data: others, ..self }
        } else {
            self
        }
    }

    /// All the folders as one set.
    pub fn open(self) -> anyhow::Result<Dataset> {
        let by_flags =
            self.images.zip(self.masks).map(|(images, masks)| Dataset::from_folders(images, masks));
        let sets = self.data.iter().map(Dataset::open).chain(by_flags);
        Ok(Dataset::join(sets.collect::<Result<Vec<_>, _>>()?))
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a generated camouflage set: textured shapes on nearly the same texture
    Synth {
        /// The folder for images/ and masks/
        #[arg(value_name = "DIR")]
        folder: PathBuf,

        /// The number of photos
        #[arg(long, value_name = "N", default_value_t = 200)]
        count: usize,

        /// The side of each
        #[arg(long, value_name = "N", default_value_t = 256)]
        size: usize,

        /// Decides the pictures
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
    },
}

pub fn run(
    Command::Synth { folder, count, size, seed }: Command,
    output: Output,
) -> anyhow::Result<()> {
    let photos = Synth { count, side: size, seed }.write(&folder)?.len();
    let text = format!("{photos} photos and masks written to {}", folder.display());
    output.result(json!({ "photos": photos, "folder": folder.to_string_lossy() }), text)
}
