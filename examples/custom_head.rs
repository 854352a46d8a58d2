//! Trains a head of your own, written in plain candle-nn, and loads the model again.
//!
//! ```text
//! cargo run --example custom_head
//! ```

use padcod::candle_core::{Module, ModuleT, Result, Tensor};
use padcod::candle_nn::{BatchNorm, Conv2d, VarBuilder, batch_norm, conv2d, conv2d_no_bias};
use padcod::{
    Backbone, CandleHead, CodModel, CustomHead, DeviceChoice, LoadOptions, Logits, Predictor,
    Synth, TrainConfig, Trainer,
};

const CHANNELS: usize = 16;

/// Narrows each level, and carries their sum from the coarsest to the finest.
struct SumHead {
    narrow: Vec<Conv2d>,
    norm: BatchNorm,
    classifier: Conv2d,
}

impl SumHead {
    fn new(widths: [usize; 4], vb: VarBuilder) -> Result<Self> {
        let narrow = |level: usize| {
            conv2d_no_bias(
                widths[level],
                CHANNELS,
                1,
                Default::default(),
                vb.pp("narrow").pp(level),
            )
        };
        Ok(Self {
            narrow: (0..4).map(narrow).collect::<Result<_>>()?,
            norm: batch_norm(CHANNELS, 1e-5, vb.pp("norm"))?,
            classifier: conv2d(CHANNELS, 1, 1, Default::default(), vb.pp("classifier"))?,
        })
    }
}

impl CandleHead for SumHead {
    fn forward(&self, features: &[Tensor; 4], train: bool) -> Result<Logits<Tensor>> {
        let mut sum = self.narrow[3].forward(&features[3])?;
        for level in (0..3).rev() {
            let (_, _, rows, cols) = features[level].dims4()?;
            // candle's bilinear resizing has no backward pass.
            sum = (sum.upsample_nearest2d(rows, cols)?
                + self.narrow[level].forward(&features[level])?)?;
        }
        Ok(self.classifier.forward(&self.norm.forward_t(&sum, train)?.relu()?)?.into())
    }
}

fn main() -> anyhow::Result<()> {
    let (folder, device) = (tempfile::tempdir()?, DeviceChoice::Auto.open()?);
    let dataset = Synth { count: 160, side: 128, seed: 0 }.write(folder.path().join("data"))?;
    let (training, held_out) = dataset.split(0.1, 1)?;

    let head = CustomHead::new(SumHead::new);
    let builder = CodModel::builder().backbone(Backbone::DeitTiny).size(128);
    let model = builder.custom_head(head.clone()).build(&device)?;
    let config = TrainConfig { epochs: 4, ..TrainConfig::default() };
    Trainer::new(model, config).fit(&training, folder.path().join("run"))?;

    // The file holds the head's weights, but not its code.
    let options = LoadOptions { head: Some(head), ..LoadOptions::default() };
    let model =
        CodModel::load_with(folder.path().join("run/model.safetensors"), &device, &options)?;
    let scores = Predictor::new(model).evaluate(&held_out, || ())?.summary.scores;
    println!("S {:.3} and MAE {:.3} on held-out photos", scores.s_measure, scores.mae);
    Ok(())
}
