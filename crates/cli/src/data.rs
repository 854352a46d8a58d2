//! `padcod data`.

use std::path::PathBuf;

use padcod::Synth;
use serde_json::json;

use crate::audit;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Audit data sets: counts, unpaired and damaged files, mask forms, and photos that occur twice
    Check(audit::Args),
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

pub fn run(command: Command, output: Output) -> anyhow::Result<()> {
    match command {
        Command::Check(args) => audit::run(args, output),
        Command::Synth { folder, count, size, seed } => {
            let photos = Synth { count, side: size, seed }.write(&folder)?.len();
            let text = format!("{photos} photos and masks written to {}", folder.display());
            output.result(json!({ "photos": photos, "folder": folder.to_string_lossy() }), text)
        }
    }
}
