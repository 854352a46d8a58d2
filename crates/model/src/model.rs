//! The model as users hold it: a network with its weights on a device.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::{ModuleT, Tensor};
use padcod_backbone::Origin;
use padcod_ops::{
    Context, Declaration, Differentiable, Engine, ParamBuilder, Parameters, Role, Value, noise_key,
    scale_and_shift,
};

use crate::network::Network;
use crate::{ModelBuilder, ModelConfig, Result};

/// A camouflaged-object detector: a pretrained trunk, a ViT-Adapter and a head.
///
/// It is a candle [`ModuleT`] from standardised images (batch, 3, height, width) to logits (batch,
/// 1, height, width), and `backward()` reaches [`parameters().flat()`](Parameters::flat).
pub struct CodModel {
    loaded: Arc<Loaded>,
    pub(crate) config: ModelConfig,
    pub(crate) origin: Option<Origin>,
    seed: u64,
    /// Training passes made through [`ModuleT`], which key their random drops.
    passes: AtomicU64,
}

struct Loaded {
    network: Network,
    parameters: Parameters,
}

impl CodModel {
    /// Starts to describe a model around pretrained weights.
    pub fn builder() -> ModelBuilder {
        ModelBuilder::default()
    }

    /// The parameters that a model of this configuration has.
    pub fn declarations(config: &ModelConfig) -> Result<Vec<Declaration>> {
        config.validate()?;
        let vb = ParamBuilder::default();
        Network::new(config, &vb);
        Ok(vb.declarations())
    }

    /// A model of any configuration. Parameters that `tensors` lacks, the trunk's too, start at
    /// random; [`builder`](Self::builder) is the way to pretrained ones.
    pub fn new(
        config: ModelConfig,
        tensors: HashMap<String, Tensor>,
        seed: u64,
        engine: &Engine,
    ) -> Result<Self> {
        config.validate()?;
        let vb = ParamBuilder::default();
        let network = Network::new(&config, &vb);
        let loaded = Arc::new(Loaded { network, parameters: vb.finish(engine, tensors, seed)? });
        Ok(Self { loaded, config, origin: None, seed, passes: AtomicU64::new(0) })
    }

    /// The configuration.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    /// Where the trunk's pretrained weights came from.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The weights.
    pub fn parameters(&self) -> &Parameters {
        &self.loaded.parameters
    }

    /// The device and precision that the model computes with.
    pub fn engine(&self) -> &Engine {
        self.parameters().engine()
    }

    /// The number of weights in the trunk, the adapter and the head.
    pub fn weight_counts(&self) -> [usize; 3] {
        let mut all = self.parameters().declarations().iter();
        self.loaded.network.declared.map(|count| {
            all.by_ref()
                .take(count)
                .filter(|entry| entry.role != Role::Statistic)
                .map(Declaration::count)
                .sum()
        })
    }

    /// RGB bytes (batch, height, width, 3) as the trunk was trained to see them.
    pub fn standardise(&self, cx: &Context, photos: &Value) -> padcod_ops::Result<Value> {
        let (mean, deviation) = self.config.normalisation.mean_and_deviation();
        let shift = [0, 1, 2].map(|channel| -mean[channel] / deviation[channel]);
        scale_and_shift(cx, photos, &deviation.map(|deviation| 1.0 / (255.0 * deviation)), &shift)
    }

    /// A standardised image (batch, height, width, 3) to logits (batch, height, width, 1).
    pub fn logits(&self, cx: &Context, image: &Value) -> padcod_ops::Result<Value> {
        self.loaded.network.forward(cx, image)
    }

    /// A standardised image (batch, height, width, 3) to the maps that the head reads, at strides
    /// 4, 8, 16 and 32.
    pub fn features(&self, cx: &Context, image: &Value) -> padcod_ops::Result<[Value; 4]> {
        self.loaded.network.features(cx, image)
    }
}

impl Differentiable for Loaded {
    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn forward(&self, cx: &Context, xs: &Value) -> padcod_ops::Result<Value> {
        self.network.forward(cx, &xs.permute(&[0, 2, 3, 1])?.dense(cx)?)?.permute(&[0, 3, 1, 2])
    }
}

impl ModuleT for CodModel {
    fn forward_t(&self, xs: &Tensor, train: bool) -> candle_core::Result<Tensor> {
        let &[batch @ (1..), 3, _, _] = xs.dims() else {
            candle_core::bail!("the input must be (batch, 3, height, width), not {:?}", xs.dims());
        };
        let noise: Option<Vec<u32>> = train.then(|| {
            let pass = self.passes.fetch_add(1, Ordering::Relaxed);
            (0..batch as u64).map(|sample| noise_key(self.seed, pass, sample)).collect()
        });
        padcod_ops::apply(self.loaded.clone(), xs, noise.as_deref())
            .map_err(candle_core::Error::wrap)
    }
}

impl std::fmt::Debug for CodModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CodModel")
            .field("config", &self.config)
            .field("origin", &self.origin)
            .finish_non_exhaustive()
    }
}
