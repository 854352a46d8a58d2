//! A computation in plain candle as one node of the tape. It runs in f32, and candle's own backward
//! pass finds its gradients.

use std::collections::HashMap;

use candle_core::{DType, Tensor, Var};

use crate::{Context, Error, Param, Result, Value};

/// The results of `compute` on copies of `inputs` and `weights`. In training, what it writes to its
/// copy of a statistic is kept.
///
/// Some of candle's operations cut gradients in silence. So the backward step fails if a trainable
/// weight gets none, or if no input does.
pub fn in_candle(
    cx: &Context,
    inputs: &[Value],
    weights: &[(String, Param)],
    compute: impl FnOnce(Vec<Tensor>, HashMap<String, Tensor>) -> candle_core::Result<Vec<Tensor>>,
) -> Result<Vec<Value>> {
    let engine = &cx.engine;
    engine.forbid_replay();
    let values = || inputs.iter().chain(weights.iter().map(|(_, weight)| &**weight));
    let links: Vec<_> = values().map(|value| cx.link(value)).collect();
    // candle keeps a graph of all that follows from a variable, so an unrecorded pass has none.
    let copy = |value: &Value| -> Result<Tensor> {
        let tensor = engine.export(value)?;
        let is_variable = cx.is_training() || cx.link(value).is_some();
        Ok(if is_variable { Var::from_tensor(&tensor)?.into_inner() } else { tensor })
    };
    let copies = values().map(copy).collect::<Result<Vec<_>>>()?;
    let (own_inputs, own_weights) = copies.split_at(inputs.len());
    let names: Vec<String> = weights.iter().map(|(name, _)| name.clone()).collect();

    let outputs =
        compute(own_inputs.to_vec(), names.iter().cloned().zip(own_weights.to_vec()).collect())?;
    for ((_, weight), own) in weights.iter().zip(own_weights) {
        if cx.is_training() && weight.slot.is_none() {
            engine.assign(&weight.array, own)?;
        }
    }
    let flatten = |output: &Tensor| output.flatten_all()?.to_dtype(DType::F32);
    let joined =
        Tensor::cat(&outputs.iter().map(flatten).collect::<std::result::Result<Vec<_>, _>>()?, 0)?;
    let array = engine.copy(&engine.wrap(&joined)?, DType::F32)?;

    let whole = cx.record(array, links, move |gradient, links, all| {
        let seed = all.engine.tensor_of(&gradient, DType::F32)?;
        let found = (joined * seed)?.sum_all()?.backward()?;
        let first_weight = copies.len() - names.len();
        let is_cut =
            |index: &usize| links[*index].is_some() && found.get(&copies[*index]).is_none();
        let mut cut: Vec<String> = (first_weight..copies.len())
            .filter(is_cut)
            .map(|index| names[index - first_weight].clone())
            .collect();
        if (0..first_weight).all(|index| is_cut(&index)) {
            cut.push("any of the head's inputs".into());
        }
        if !cut.is_empty() {
            return Err(Error::NoGradient(cut));
        }
        for (link, copy) in links.into_iter().zip(&copies) {
            if let Some(gradient) = found.get(copy) {
                all.add(link, all.engine.wrap(gradient)?)?;
            }
        }
        Ok(())
    });
    let mut end = 0;
    let part = |output: &Tensor| {
        end += output.elem_count();
        whole.narrow(0, end - output.elem_count(), output.elem_count())?.reshape(output.dims())
    };
    outputs.iter().map(part).collect()
}
