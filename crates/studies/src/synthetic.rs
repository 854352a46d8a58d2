//! Weights and photos to time on. Fresh weights would flatter: their gates are shut and their
//! sampling points lie on a regular grid.

use std::collections::HashMap;

use candle_core::Tensor;
use ndarray::{Array3, Array4};
use padcod_data::Batch;
use padcod_model::{CodModel, ModelConfig};
use padcod_ops::{Declaration, Init, noise_key};
use rayon::prelude::*;

/// Weights as after training, which keep activations near unit size.
pub fn weights(config: &ModelConfig) -> padcod_model::Result<HashMap<String, Tensor>> {
    let draw = |entry: &Declaration| {
        Ok((entry.name.clone(), spread(entry).draw(&entry.dims, 0, &entry.name)?))
    };
    CodModel::declarations(config)?.par_iter().map(draw).collect()
}

fn spread(Declaration { name, dims, .. }: &Declaration) -> Init {
    match (name.rsplit('.').next().unwrap_or_default(), &dims[..]) {
        ("running_var", _) | ("weight", [_]) => Init::Uniform(0.5, 1.5),
        (leaf, _) if leaf.starts_with("gamma") => Init::Uniform(0.25, 0.75),
        ("weight", [_, inputs @ ..]) => {
            Init::Normal((inputs.iter().product::<usize>() as f32).sqrt().recip())
        }
        _ if name.ends_with("sampling_offsets.bias") => Init::Normal(1.0),
        _ => Init::Normal(0.2),
    }
}

/// Noise, with a disc as the object.
pub fn batch(count: usize, side: usize) -> Batch {
    let noise = |(b, y, x, c): (usize, usize, usize, usize)| {
        noise_key(b as u64, y as u64, (3 * x + c) as u64) as u8
    };
    let in_disc = |y: usize, x: usize| {
        y.abs_diff(side / 2).pow(2) + x.abs_diff(side / 3).pow(2) < side * side / 9
    };
    Batch {
        photos: Array4::from_shape_fn((count, side, side, 3), noise),
        masks: Array3::from_shape_fn((count, side, side), |(_, y, x)| {
            255 * u8::from(in_disc(y, x))
        }),
        sample_ids: (0..count as u64).collect(),
        pair_indices: (0..count).collect(),
    }
}
