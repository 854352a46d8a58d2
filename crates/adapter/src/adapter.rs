//! The adapter as a whole: what happens before, between and after the trunk's stages.

use std::array::from_fn;

use padcod_ops::{
    BatchNorm, Context, Init, Param, ParamBuilder, Result, Upsample2x2, Value, add, add_resized,
    concat,
};
use serde::{Deserialize, Serialize};

use crate::Pyramid;
use crate::exchange::{Extractor, Injector};
use crate::prior::SpatialPrior;

/// The number of parts into which the adapter cuts a trunk.
pub const STAGES: usize = 4;

/// The shape of an adapter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdapterConfig {
    /// Channels of the trunk's tokens, and of the pyramid's.
    pub width: usize,
    /// Channels of the convolutional stem.
    pub stem: usize,
    /// Heads of deformable attention.
    pub heads: usize,
    /// Samples that a head takes from each level.
    pub points: usize,
    /// Channels inside deformable attention.
    pub value_width: usize,
    /// Channels inside an extractor's MLP.
    pub hidden: usize,
    /// The epsilon of every layer norm.
    pub norm_eps: f32,
}

/// ViT-Adapter, without the transformer that it wraps.
pub struct Adapter {
    prior: SpatialPrior,
    level_tags: Param,
    injectors: [Injector; STAGES],
    extractors: [Vec<Extractor>; STAGES],
    up: Upsample2x2,
    norms: [BatchNorm; 4],
}

impl Adapter {
    /// Declares an adapter whose extractors drop their MLP at the rate `drop_path`.
    pub fn new(config: &AdapterConfig, drop_path: f32, vb: &ParamBuilder) -> Self {
        let stage = |stage: usize| vb.pp("interactions").pp(stage);
        let extractors = |index: usize| {
            let names = ["extractor", "extra_extractors.0", "extra_extractors.1"];
            let names = &names[..if index + 1 == STAGES { 3 } else { 1 }];
            names
                .iter()
                .map(|name| Extractor::new(config, drop_path, &stage(index).pp(name)))
                .collect()
        };
        Self {
            prior: SpatialPrior::new(config.stem, config.width, &vb.pp("spm")),
            level_tags: vb.param("level_embed", &[3, config.width], Init::Normal(1.0)),
            injectors: from_fn(|index| Injector::new(config, &stage(index).pp("injector"))),
            extractors: from_fn(extractors),
            up: Upsample2x2::new(config.width, config.width, &vb.pp("up")),
            norms: from_fn(|level| {
                BatchNorm::new(config.width, &vb.pp(format!("norm{}", level + 1)))
            }),
        }
    }

    /// The pyramid of an image (batch, height, width, 3), before it has met the trunk.
    pub fn prior(&self, cx: &Context, image: &Value) -> Result<Pyramid> {
        let [finest, c2, c3, c4] = self.prior.forward(cx, image)?;
        let tagged =
            |level, map: &Value| add(cx, &map.to_tokens()?, &self.level_tags.narrow(0, level, 1)?);
        let tokens = concat(cx, [&tagged(0, &c2)?, &tagged(1, &c3)?, &tagged(2, &c4)?], 1)?;
        Ok(Pyramid { finest, tokens, grids: [c2.grid()?, c3.grid()?, c4.grid()?] })
    }

    /// Patch tokens (batch, patches, width) with the pyramid's detail added, ahead of a stage.
    pub fn inject(
        &self,
        cx: &Context,
        stage: usize,
        patches: &Value,
        pyramid: &Pyramid,
    ) -> Result<Value> {
        self.injectors[stage].forward(cx, patches, pyramid)
    }

    /// The pyramid after it has read the patch tokens that a stage produced.
    pub fn extract(
        &self,
        cx: &Context,
        stage: usize,
        pyramid: Pyramid,
        patches: &Value,
    ) -> Result<Pyramid> {
        self.extractors[stage]
            .iter()
            .try_fold(pyramid, |pyramid, step| step.forward(cx, pyramid, patches))
    }

    /// Four maps at strides 4, 8, 16 and 32: each level plus the patch tokens after one stage.
    pub fn features(
        &self,
        cx: &Context,
        pyramid: Pyramid,
        stages: [Value; STAGES],
    ) -> Result<[Value; 4]> {
        let feature = |level: usize, map: Value| {
            let patches = stages[level].to_map(pyramid.patch_grid())?;
            self.norms[level].forward(cx, &add_resized(cx, map, &patches)?)
        };
        Ok([
            feature(0, self.up.add_to(cx, &pyramid.finest, &pyramid.level(0)?)?)?,
            feature(1, pyramid.level(0)?)?,
            feature(2, pyramid.level(1)?)?,
            feature(3, pyramid.level(2)?)?,
        ])
    }
}
