//! Writes the mask of each photo in a folder.
//!
//! ```text
//! cargo run --example predict -- runs/first/model.safetensors photos masks
//! ```

use anyhow::{bail, ensure};
use padcod::{CodModel, DeviceChoice, PredictionPlan, Predictor};

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [model, photos, masks] = &arguments[..] else {
        bail!("usage: predict MODEL PHOTO_OR_FOLDER MASK_FOLDER");
    };
    let predictor = Predictor::new(CodModel::load(model, &DeviceChoice::Auto.open()?)?);
    let plan = PredictionPlan::new([photos], masks)?;
    let outcome = predictor.predict_all(&plan, || ())?;

    println!("{} masks written, {} up to date", outcome.written, outcome.up_to_date);
    outcome.failed.iter().for_each(|(_, error)| eprintln!("{error}"));
    ensure!(outcome.failed.is_empty(), "{} photos failed", outcome.failed.len());
    Ok(())
}
