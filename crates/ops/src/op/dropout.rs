//! Random drops. Each is a pure function of the seed, the step, the sample and its place in the
//! pass, so it depends on neither threads, batching, the device nor resuming.

use candle_core::DType;

use crate::backend::Kernel;
use crate::{Array, Context, Engine, Result, Value};

/// Fills `out` (batch, ...) with 0 at the given rate, and otherwise with `1 / (1 - rate)`.
pub(crate) struct KeepMask<'a> {
    pub keys: &'a Array,
    pub draw: u32,
    pub rate: f32,
    pub out: Array,
}

impl Kernel for KeepMask<'_> {}

/// Folds `word` into the hash `state`, with MurmurHash3's finaliser.
pub(crate) fn mix(state: u32, word: u32) -> u32 {
    let mut hash = (state ^ word).wrapping_add(0x9e37_79b9);
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}

/// The key of all random drops that one sample meets in one step.
pub fn noise_key(seed: u64, step: u64, sample: u64) -> u32 {
    let words = [seed, step, sample].into_iter().flat_map(|n| [n as u32, (n >> 32) as u32]);
    words.fold(0, mix)
}

/// A mask that broadcasts to `dims`, with `width` draws for each sample along the last axis.
/// `None` where nothing is dropped.
pub(crate) fn keep_mask(
    cx: &Context,
    rate: f32,
    dims: &[usize],
    width: usize,
) -> Result<Option<Array>> {
    let Some((keys, draw)) = cx.next_draw().filter(|_| rate > 0.0) else {
        return Ok(None);
    };
    let mut mask_dims = vec![1; dims.len().max(2)];
    mask_dims[0] = keys.len();
    mask_dims[dims.len().max(2) - 1] = width;
    let mask = cx.engine.empty(&mask_dims, DType::F32)?;
    cx.engine.run(KeepMask { keys, draw, rate, out: mask.clone() })?;
    Ok(Some(mask))
}

/// In training, zeroes whole channels of each sample at the given rate and scales up the others.
pub fn drop_channels(cx: &Context, xs: &Value, rate: f32) -> Result<Value> {
    let Some(keep) = keep_mask(cx, rate, xs.dims(), xs.array.width())? else {
        return Ok(xs.clone());
    };
    let masked = move |engine: &Engine, xs: &Array| engine.scaled(xs, &keep, xs.dtype());
    let backward = masked.clone();
    let output = masked(&cx.engine, &xs.array)?;
    let output = cx.record(output, [cx.link(xs)], move |gradient, [link], all| {
        all.add(link, backward(&all.engine, &gradient)?)
    });
    let saved = cx.save(xs, &xs.array);
    Ok(cx.with_recipe(output, move |engine| masked(engine, &saved.restore(engine)?)))
}
