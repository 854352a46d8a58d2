//! Activation checkpointing (<https://arxiv.org/abs/1604.06174>): a segment of a pass keeps only its
//! inputs, and runs again when the backward walk reaches it.

use crate::{Array, Context, Result, Value};

impl Context {
    /// `body` on `inputs`, as one segment if this pass is [checkpointing](Self::checkpointing). It
    /// must reach other results of the pass only through `inputs`, and hold no batch norm.
    pub fn segment<const N: usize>(
        &self,
        inputs: [Value; N],
        body: impl Fn(&Context, [Value; N]) -> Result<Value> + Send + 'static,
    ) -> Result<Value> {
        if !self.is_checkpointing() {
            return body(self, inputs);
        }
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
