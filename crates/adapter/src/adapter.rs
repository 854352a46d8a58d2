//! The adapter as a whole: what happens before, between and after the trunk's stages.

use std::array::from_fn;
use std::sync::Arc;

use padcod_ops::{
    BatchNorm, Context, Init, Linear, Param, ParamBuilder, Result, Upsample2x2, Value, add,
    add_resized, concat,
};
use serde::{Deserialize, Serialize};

use crate::Pyramid;
use crate::exchange::{Extractor, Injector};
use crate::prior::{SpatialPrior, widening};
use crate::pyramid::PATCH_LEVEL;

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
    /// Whether the adapter writes to the trunk's tokens, or only reads them.
    pub injectors: bool,
    /// The value at which the injectors' gates start.
    pub first_gate: f32,
}

/// ViT-Adapter, without the transformer that it wraps.
pub struct Adapter {
    prior: SpatialPrior,
    level_tags: Param,
    injectors: [Option<Arc<Injector>>; STAGES],
    extractors: [Vec<Arc<Extractor>>; STAGES],
    /// What makes the level at stride 4, from the stem's map and from the next level.
    finest: Option<(Linear, Upsample2x2)>,
    norms: [Option<BatchNorm>; 4],
}

impl Adapter {
    /// Declares an adapter that gives the chosen `levels`, and whose extractors drop their MLP at the
    /// rate `drop_path`.
    pub fn new(
        config: &AdapterConfig,
        levels: [bool; 4],
        drop_path: f32,
        vb: &ParamBuilder,
    ) -> Self {
        let AdapterConfig { width, stem, .. } = *config;
        let stage = |stage: usize| vb.pp("interactions").pp(stage);
        let extractors = |index: usize| {
            let names = ["extractor", "extra_extractors.0", "extra_extractors.1"];
            let names = &names[..if index + 1 == STAGES { 3 } else { 1 }];
            names
                .iter()
                .map(|name| Arc::new(Extractor::new(config, drop_path, &stage(index).pp(name))))
                .collect()
        };
        let injector = |index| Arc::new(Injector::new(config, &stage(index).pp("injector")));
        let norm = |level: usize| BatchNorm::new(width, &vb.pp(format!("norm{}", level + 1)));
        Self {
            prior: SpatialPrior::new(stem, width, &vb.pp("spm")),
            level_tags: vb.param("level_embed", &[3, width], Init::Normal(1.0)),
            injectors: from_fn(|index| config.injectors.then(|| injector(index))),
            extractors: from_fn(extractors),
            finest: levels[0].then(|| {
                (
                    widening(0, stem, width, &vb.pp("spm")),
                    Upsample2x2::new(width, width, &vb.pp("up")),
                )
            }),
            norms: from_fn(|level| levels[level].then(|| norm(level))),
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
        patches: Value,
        pyramid: &Pyramid,
    ) -> Result<Value> {
        let Some(injector) = self.injectors[stage].clone() else { return Ok(patches) };
        let grids = pyramid.grids;
        cx.segment([patches, pyramid.tokens.clone()], move |cx, [patches, cells]| {
            injector.forward(cx, &patches, &cells, &grids)
        })
    }

    /// The pyramid after it has read the patch tokens that a stage produced.
    pub fn extract(
        &self,
        cx: &Context,
        stage: usize,
        mut pyramid: Pyramid,
        patches: &Value,
    ) -> Result<Pyramid> {
        let grids = pyramid.grids;
        for extractor in self.extractors[stage].clone() {
            pyramid.tokens = cx
                .cheap_segment([pyramid.tokens, patches.clone()], move |cx, [cells, patches]| {
                    extractor.forward(cx, &cells, &patches, &grids)
                })?;
        }
        Ok(pyramid)
    }

    /// The chosen maps at strides 4, 8, 16 and 32: each level plus the patch tokens after one stage.
    pub fn features(
        &self,
        cx: &Context,
        pyramid: Pyramid,
        after_stage: &[Value],
    ) -> Result<[Option<Value>; 4]> {
        let feature = |level: usize, norm: &BatchNorm| {
            let map = match (level, &self.finest) {
                (0, Some((widen, up))) => {
                    up.add_to(cx, &widen.forward(cx, &pyramid.finest)?, &pyramid.level(0)?)?
                }
                _ => pyramid.level(level - 1)?,
            };
            let patches = after_stage[level].to_map(pyramid.grids[PATCH_LEVEL])?;
            norm.forward(cx, &add_resized(cx, map, &patches)?)
        };
        let [f1, f2, f3, f4] = from_fn(|level| {
            self.norms[level].as_ref().map(|norm| feature(level, norm)).transpose()
        });
        Ok([f1?, f2?, f3?, f4?])
    }
}
