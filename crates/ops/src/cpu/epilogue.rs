use multiversion::multiversion;
use ndarray::ArrayViewMut2;

use super::batch_norm::Affine;
use super::{gelu, lanes};
use crate::Array;
use crate::op::epilogue::{Activation, Epilogue};

/// An [`Epilogue`], ready to be applied to parts of a result of `width` channels.
pub struct Finisher<'a> {
    epilogue: &'a Epilogue,
    norm: Option<Affine<'a>>,
    width: usize,
}

impl<'a> Finisher<'a> {
    pub fn new(epilogue: &'a Epilogue, width: usize) -> Self {
        let norm = match &epilogue.activation {
            Some(Activation::NormRelu(arrays)) => Some(Affine::new(arrays.each_ref(), 0.0)),
            _ => None,
        };
        Self { epilogue, norm, width }
    }

    /// Finishes a tile with dense rows, whose first row and channel are `corner`.
    pub fn apply(&self, tile: ArrayViewMut2<f32>, corner: [usize; 2]) {
        let Epilogue { gain, bias, activation, addend } = self.epilogue;
        if gain.is_some() || bias.is_some() || activation.is_some() || addend.is_some() {
            finish(self, tile, corner);
        }
    }
}

#[multiversion(targets = "simd")]
fn finish(finisher: &Finisher, mut tile: ArrayViewMut2<f32>, corner: [usize; 2]) {
    let (Finisher { epilogue, norm, width }, [top, left]) = (finisher, corner);
    let [gain, bias, addend] = [&epilogue.gain, &epilogue.bias, &epilogue.addend]
        .map(|array| array.as_ref().map(Array::floats).map(|all| &all[left..]));
    for (row, out) in (top..).zip(tile.outer_iter_mut()) {
        let out = out.into_slice().expect("the rows of a result are dense");
        if let Some(gain) = gain {
            out.iter_mut().zip(gain).for_each(|(out, gain)| *out *= gain);
        }
        if let Some(bias) = bias {
            lanes::add_scaled(out, 1.0, &bias[..out.len()]);
        }
        if let Some(norm) = norm {
            norm.apply_in_place(out, left);
        } else if epilogue.activation.is_some() {
            out.iter_mut().for_each(|x| *x = gelu::of(lanes::fma!(), *x));
        }
        if let Some(addend) = addend {
            lanes::add_scaled(out, 1.0, &addend[row * width..][..out.len()]);
        }
    }
}
