//! The forward pass.

use padcod_adapter::{Adapter, STAGES};
use padcod_backbone::Trunk;
use padcod_heads::Decoder;
use padcod_ops::{Context, ParamBuilder, Result, Value, resize};

use crate::config::check_side;
use crate::{ModelConfig, Tuning};

/// The prefix of the trunk's and the adapter's keys.
pub const BACKBONE: &str = "backbone";
const HEAD: &str = "decode_head";

pub struct Network {
    trunk: Trunk,
    adapter: Adapter,
    head: Box<dyn Decoder>,
    stage_depths: [usize; STAGES],
    /// How many parameters trunk, adapter and head declared, in that order.
    pub declared: [usize; 3],
}

impl Network {
    pub fn new(config: &ModelConfig, vb: &ParamBuilder) -> Self {
        let frozen = vb.pp(BACKBONE).frozen(config.tuning == Tuning::Adapter);
        let (trunk, first) =
            (Trunk::new(&config.trunk, config.drop_path as f32, &frozen), vb.declarations().len());
        let adapter = Adapter::new(&config.adapter, config.drop_path as f32, &vb.pp(BACKBONE));
        let second = vb.declarations().len();
        let head = config.head.build(config.trunk.width, &vb.pp(HEAD));
        let declared = [first, second - first, vb.declarations().len() - second];
        Self { trunk, adapter, head, stage_depths: config.stage_depths, declared }
    }

    pub fn features(&self, cx: &Context, image: &Value) -> Result<[Value; 4]> {
        let grid = image.grid()?;
        let sides = check_side(grid.rows).and(check_side(grid.cols));
        sides.map_err(|error| padcod_ops::Error::Unsupported(error.to_string()))?;

        let mut pyramid = self.adapter.prior(cx, image)?;
        let mut patches = self.trunk.embed(cx, image)?;
        let mut after_stage = std::array::from_fn(|_| patches.clone());
        let mut done = 0;
        for (stage, depth) in self.stage_depths.into_iter().enumerate() {
            patches = self.adapter.inject(cx, stage, &patches, &pyramid)?;
            patches = self.trunk.run_blocks(cx, done..done + depth, patches)?;
            pyramid = self.adapter.extract(cx, stage, pyramid, &patches)?;
            after_stage[stage] = patches.clone();
            done += depth;
        }
        self.adapter.features(cx, pyramid, after_stage)
    }

    pub fn forward(&self, cx: &Context, image: &Value) -> Result<Value> {
        let logits = self.head.forward(cx, &self.features(cx, image)?)?;
        resize(cx, &logits, image.grid()?)
    }
}
