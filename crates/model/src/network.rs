//! The forward pass.

use std::ops::Range;

use padcod_adapter::{Adapter, STAGES};
use padcod_backbone::Trunk;
use padcod_heads::{Decoder, Features, Logits};
use padcod_ops::{Context, ParamBuilder, Result, Value, resize};

use crate::config::check_side;
use crate::{ModelConfig, Tuning};

/// The prefix of the trunk's and the adapter's keys.
pub const BACKBONE: &str = "backbone";

pub struct Network {
    trunk: Trunk,
    adapter: Adapter,
    head: Box<dyn Decoder>,
    /// The trunk's blocks in each stage.
    stages: [Range<usize>; STAGES],
}

impl Network {
    pub fn new(config: &ModelConfig, vb: &ParamBuilder) -> Result<Self> {
        let (backbone, drop_path) = (vb.pp(BACKBONE), config.drop_path as f32);
        let before = |stage: usize| config.stage_depths[..stage].iter().sum();
        Ok(Self {
            trunk: Trunk::new(
                &config.trunk,
                drop_path,
                &backbone.frozen(config.tuning == Tuning::Adapter),
            ),
            adapter: Adapter::new(&config.adapter, config.head.levels(), drop_path, &backbone),
            head: config.head.build(config.trunk.width, vb)?,
            stages: std::array::from_fn(|stage| before(stage)..before(stage + 1)),
        })
    }

    pub fn features(&self, cx: &Context, image: &Value) -> Result<Features> {
        check_sides(image)?;
        let mut pyramid = self.adapter.prior(cx, image)?;
        let mut tokens = self.trunk.embed(cx, image)?;
        let mut after_stage = Vec::new();
        for (stage, blocks) in self.stages.iter().enumerate() {
            tokens.patches = self.adapter.inject(cx, stage, tokens.patches, &pyramid)?;
            tokens = self.trunk.run_blocks(cx, blocks.clone(), tokens)?;
            pyramid = self.adapter.extract(cx, stage, pyramid, &tokens.patches)?;
            after_stage.push(tokens.patches.clone());
        }
        self.adapter.features(cx, pyramid, &after_stage).map(Features)
    }

    /// The head's logits, at the size of `image`.
    pub fn decode(
        &self,
        cx: &Context,
        features: &Features,
        image: &Value,
    ) -> Result<Logits<Value>> {
        let Logits { main, auxiliary } = self.head.forward(cx, features)?;
        let enlarge = |map: Value| resize(cx, &map, image.grid()?);
        let auxiliary = auxiliary.into_iter().map(|(weight, map)| Ok((weight, enlarge(map)?)));
        Ok(Logits { main: enlarge(main)?, auxiliary: auxiliary.collect::<Result<_>>()? })
    }

    /// The patch tokens after each stage, with nothing injected.
    pub fn trunk_alone(&self, cx: &Context, image: &Value) -> Result<Vec<Value>> {
        check_sides(image)?;
        let (mut tokens, mut after_stage) = (self.trunk.embed(cx, image)?, Vec::new());
        for blocks in &self.stages {
            tokens = self.trunk.run_blocks(cx, blocks.clone(), tokens)?;
            after_stage.push(tokens.patches.clone());
        }
        Ok(after_stage)
    }

    /// [`features`](Self::features) without injectors, from [`trunk_alone`](Self::trunk_alone).
    pub fn features_beside(
        &self,
        cx: &Context,
        image: &Value,
        after_stage: &[Value],
    ) -> Result<Features> {
        let mut pyramid = self.adapter.prior(cx, image)?;
        for (stage, patches) in after_stage.iter().enumerate() {
            pyramid = self.adapter.extract(cx, stage, pyramid, patches)?;
        }
        self.adapter.features(cx, pyramid, after_stage).map(Features)
    }
}

fn check_sides(image: &Value) -> Result<()> {
    let grid = image.grid()?;
    let sides = check_side(grid.rows).and(check_side(grid.cols));
    sides.map_err(|error| padcod_ops::Error::Unsupported(error.to_string()))
}
