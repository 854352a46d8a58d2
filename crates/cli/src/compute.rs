//! The flags that say where to compute.

use clap::ValueEnum;
use padcod::candle_core::DType;
use padcod::ops::Engine;
use padcod::{DeviceChoice, Ranks};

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
    /// The same, with f32 in place of `auto`.
    pub fn or_f32(self) -> Self {
        match self.dtype {
            Precision::Auto => Self { dtype: Precision::F32, ..self },
            _ => self,
        }
    }

    /// Opens the device, and says on stderr what was chosen.
    pub fn open(&self) -> anyhow::Result<Engine> {
        self.open_for(&Ranks::default())
    }

    pub fn open_for(&self, ranks: &Ranks) -> anyhow::Result<Engine> {
        let dtype = match self.dtype {
            Precision::Auto => None,
            Precision::F32 => Some(DType::F32),
            Precision::Bf16 => Some(DType::BF16),
        };
        let engine = Engine::with_dtype_or_fastest(&self.device.open_for(ranks)?, dtype)?;
        let each = if ranks.count() > 1 {
            format!(", on each of {} ranks", ranks.count())
        } else {
            String::new()
        };
        note(format!("padcod: {engine}, {} threads{each}", rayon::current_num_threads()));
        Ok(engine)
    }
}
