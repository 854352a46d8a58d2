//! Activation checkpointing (<https://arxiv.org/abs/1604.06174>): a segment of a pass keeps only its
//! inputs, and runs again when the backward walk reaches it.

use crate::{Array, Context, Result, Value};

/// From this size of its first input on, a cheap segment is worth computing twice.
const LARGE_BYTES: usize = 32 << 20;

impl Context {
    /// `body` on `inputs`, as one segment if this pass is [checkpointing](Self::checkpointing). It
    /// must reach other results of the pass only through `inputs`, and hold no batch norm.
    pub fn segment<const N: usize>(
        &self,
        inputs: [Value; N],
        body: impl Fn(&Context, [Value; N]) -> Result<Value> + Send + 'static,
    ) -> Result<Value> {
        if self.is_checkpointing() { self.twice(inputs, body) } else { body(self, inputs) }
    }

    /// A [`segment`](Self::segment) that keeps much for the little that it computes. When it is
    /// large, the CPU computes it again even without checkpointing.
    pub fn cheap_segment<const N: usize>(
        &self,
        inputs: [Value; N],
        body: impl Fn(&Context, [Value; N]) -> Result<Value> + Send + 'static,
    ) -> Result<Value> {
        let is_large =
            |input: &Value| self.link(input).is_some() && input.array.bytes().len() >= LARGE_BYTES;
        if self.engine.backend.prefers_recomputing() && inputs.first().is_some_and(is_large) {
            return self.twice(inputs, body);
        }
        self.segment(inputs, body)
    }

    fn twice<const N: usize>(
        &self,
        inputs: [Value; N],
        body: impl Fn(&Context, [Value; N]) -> Result<Value> + Send + 'static,
    ) -> Result<Value> {
        let links = inputs.each_ref().map(|input| self.link(input));
        let tracked = links.each_ref().map(Option::is_some);
        let kept =
            inputs.iter().map(|input| self.whole(&input.array)).collect::<Result<Vec<_>>>()?;
        let branch = self.branch();
        let run = move |cx: &Context| {
            let inputs: [Value; N] = std::array::from_fn(|index| match kept[index].clone() {
                array if tracked[index] => cx.leaf(array),
                array => Value::untracked(array),
            });
            body(cx, inputs.clone()).map(|output| (inputs, output))
        };

        // Only a recording tells whether a gradient comes this way. It is dropped at once.
        let first = branch(&self.engine);
        let (_, output) = run(&first)?;
        self.continue_after(first);
        let array = self.whole(&output.array)?;
        if output.slot.is_none() {
            return Ok(Value::untracked(array));
        }
        Ok(self.push(array, move |gradient, all| {
            let again = branch(&all.engine);
            let (inputs, output) = run(&again)?;
            let inner =
                again.into_tape().backward(&all.engine, output, &gradient, &all.parameters)?;
            let found = inputs.map(|input| inner.of(&input));
            drop(inner);
            for (link, gradient) in links.into_iter().zip(found) {
                gradient.map_or(Ok(()), |gradient| all.add(link, gradient.array))?;
            }
            Ok(())
        }))
    }

    /// The array as a node must have it: dense, and from the start of its memory.
    fn whole(&self, array: &Array) -> Result<Array> {
        if array.layout().contiguous_offsets().is_some_and(|(start, _)| start == 0) {
            return Ok(array.clone());
        }
        self.engine.copy(array, array.dtype())
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Tensor};

    use super::*;
    use crate::{Engine, ParamBuilder, scale};

    #[test]
    fn a_cheap_segment_runs_twice_only_when_it_is_large() {
        let engine = Engine::new(&Device::Cpu, DType::F32).unwrap();
        let parameters = ParamBuilder::default().finish(&engine, Default::default(), 0).unwrap();
        for (len, expected) in [(LARGE_BYTES / 4 - 1, 1), (LARGE_BYTES / 4, 2)] {
            let cx = Context::inference(&engine).recording(&parameters);
            let ones =
                engine.import(&Tensor::ones(len, DType::F32, &Device::Cpu).unwrap()).unwrap();
            let (xs, runs) =
                (cx.watch(&ones).unwrap(), std::sync::Arc::new(std::sync::Mutex::new(0)));
            let counter = runs.clone();
            let tripled = cx.cheap_segment([xs.clone()], move |cx, [xs]| {
                *counter.lock().unwrap() += 1;
                scale(cx, &xs, 3.0)
            });
            let gradients = cx.into_tape().backward(
                &engine,
                tripled.unwrap(),
                &ones.array,
                parameters.flat_array(),
            );
            let gradient = gradients.unwrap().of(&xs).unwrap();
            assert!(gradient.array.span::<f32>().iter().all(|&slope| slope == 3.0));
            assert_eq!(*runs.lock().unwrap(), expected);
        }
    }
}
