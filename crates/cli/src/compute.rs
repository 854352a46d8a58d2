//! The flags that say where, and with which model, to compute.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use padcod::candle_core::DType;
use padcod::ops::Engine;
use padcod::{CodModel, DeviceChoice, LoadOptions, Predictor};

use crate::output::note;

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    Auto,
    F32,
    Bf16,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub struct Compute {
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,

    /// The precision of products; auto is the fastest that the device has
    #[arg(long, default_value = "auto")]
    dtype: Precision,
}

impl Compute {
    /// Opens the device, and says on stderr what was chosen.
    pub fn open(&self) -> anyhow::Result<Engine> {
        let dtype = match self.dtype {
            Precision::Auto => None,
            Precision::F32 => Some(DType::F32),
            Precision::Bf16 => Some(DType::BF16),
        };
        let engine = Engine::with_dtype_or_fastest(&self.device.open()?, dtype)?;
        note(format!("padcod: {engine}, {} threads", rayon::current_num_threads()));
        Ok(engine)
    }
}

pub fn load_predictor(
    engine: &Engine,
    model: &Path,
    backbone: Option<PathBuf>,
    int8: bool,
) -> anyhow::Result<Predictor> {
    let options = LoadOptions { backbone, dtype: Some(engine.dtype()), head: None };
    let model = CodModel::load_with(model, engine.device(), &options)?;
    Ok(if int8 { Predictor::with_int8_trunk(model)? } else { Predictor::new(model) })
}
