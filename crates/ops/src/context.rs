//! What one forward pass carries along.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use candle_core::DType;

use crate::tape::{Gradients, Link, Slot, Tape};
use crate::value::Recipe;
use crate::{Array, Engine, Parameters, Result, Value};

/// One forward pass: its engine, whether it trains, and the tape that records it.
pub struct Context {
    pub(crate) engine: Engine,
    /// One u32 for each sample, from which all its random draws follow. `None` outside training.
    noise: Option<Array>,
    draws: Cell<u32>,
    tape: Option<RefCell<Tape>>,
    parameters: Option<Array>,
    rounded_parameters: OnceCell<Array>,
    checkpointing: bool,
    /// Whether products and convolutions take a whole [`Epilogue`](crate::op::epilogue::Epilogue).
    pub(crate) fuses: bool,
}

/// An input as the backward pass will need it: kept, or made again when its turn comes.
#[derive(Clone)]
pub(crate) struct Saved(Recipe);

impl Saved {
    pub fn as_it_is(array: Array) -> Self {
        Self(Arc::new(move |_| Ok(array.clone())))
    }

    pub fn restore(&self, engine: &Engine) -> Result<Array> {
        (self.0)(engine)
    }
}

impl Context {
    /// A pass that uses running statistics, drops nothing and records nothing.
    pub fn inference(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            noise: None,
            draws: Cell::new(0),
            tape: None,
            parameters: None,
            rounded_parameters: OnceCell::new(),
            checkpointing: false,
            fuses: engine.is_cpu(),
        }
    }

    /// An inference pass in which each operation keeps to its own step.
    pub(crate) fn unfused(engine: &Engine) -> Self {
        Self { fuses: false, ..Self::inference(engine) }
    }

    /// A pass that uses batch statistics and drops at random. `noise` has one
    /// [key](crate::noise_key) for each sample.
    pub fn training(engine: &Engine, noise: &Value) -> Result<Self> {
        let noise = &noise.array;
        if noise.dtype() != DType::U32 || noise.layout().stride() != [1] {
            return Err(noise.misfit("training", "one u32 key for each sample".into()));
        }
        Ok(Self { noise: Some(noise.clone()), ..Self::inference(engine) })
    }

    /// Records the pass, so that gradients can flow back to `parameters`.
    pub fn recording(self, parameters: &Parameters) -> Self {
        let flat = parameters.flat_array().clone();
        Self { tape: Some(RefCell::default()), parameters: Some(flat), ..self }
    }

    /// With `checkpointing`, each [segment](Self::segment) keeps only its inputs, and is computed
    /// again in the backward pass.
    pub fn checkpointing(self, checkpointing: bool) -> Self {
        Self { checkpointing, ..self }
    }

    /// Whether this is a training pass.
    pub fn is_training(&self) -> bool {
        self.noise.is_some()
    }

    /// A copy of `value` that takes a gradient.
    pub fn watch(&self, value: &Value) -> Result<Value> {
        Ok(self.leaf(self.engine.copy(&value.array, value.array.dtype())?))
    }

    /// Ends the pass and hands over what it recorded.
    pub(crate) fn into_tape(self) -> Tape {
        self.tape.map(RefCell::into_inner).unwrap_or_default()
    }

    /// What `make` computes from the weights `sources`. It runs in each pass while they train, and
    /// only once for each `tag` where they are frozen or fixed.
    pub fn derived(
        &self,
        tag: &str,
        sources: &[&Value],
        make: impl FnOnce() -> Result<Value>,
    ) -> Result<Value> {
        let arrays: Vec<&Array> = sources.iter().map(|source| &source.array).collect();
        if self.engine.keeps(&arrays) && sources.iter().all(|source| self.link(source).is_none()) {
            self.engine.derived(tag, &arrays, || Ok(make()?.array)).map(Value::untracked)
        } else {
            make()
        }
    }

    /// Whether an activation may run inside the layer ahead of it, whose own result is then lost.
    pub(crate) fn may_fuse(&self) -> bool {
        self.tape.is_none() && self.fuses
    }

    pub(crate) fn records(&self, flat: &Array) -> bool {
        self.parameters.as_ref().is_some_and(|own| own.bytes() == flat.bytes())
    }

    pub(crate) fn is_checkpointing(&self) -> bool {
        self.checkpointing && self.tape.is_some()
    }

    /// Makes passes with a tape of their own, which draw what this one would draw next.
    pub(crate) fn branch(&self) -> impl Fn(&Engine) -> Self + Send + use<> {
        let (noise, draws) = (self.noise.clone(), self.draws.get());
        move |engine| Self {
            noise: noise.clone(),
            draws: Cell::new(draws),
            tape: Some(RefCell::default()),
            ..Self::inference(engine)
        }
    }

    pub(crate) fn continue_after(&self, branch: Self) {
        self.draws.set(branch.draws.get());
    }

    /// The keys of the samples and a number that no other draw of this pass has.
    pub(crate) fn next_draw(&self) -> Option<(&Array, u32)> {
        let keys = self.noise.as_ref()?;
        Some((keys, self.draws.replace(self.draws.get() + 1)))
    }

    /// The way back to `value`, if it takes a gradient in this pass.
    pub(crate) fn link(&self, value: &Value) -> Option<Link> {
        self.tape.as_ref()?;
        Some(Link::new(value.slot?, &value.array))
    }

    /// `value` as a dense array of this type.
    pub(crate) fn dense(&self, value: &Value, dtype: DType) -> Result<Array> {
        self.engine.dense(&self.rounded(value, dtype)?, dtype)
    }

    /// `value`, or its place in a copy of all parameters that is rounded to `dtype` once a pass.
    fn rounded(&self, value: &Value, dtype: DType) -> Result<Array> {
        match &self.parameters {
            Some(flat) if dtype != DType::F32 && value.slot == Some(Slot::Parameters) => {
                let rounded = match self.rounded_parameters.get() {
                    Some(rounded) => rounded,
                    None => {
                        let rounded = self.engine.copy(flat, dtype)?;
                        self.rounded_parameters.get_or_init(|| rounded)
                    }
                };
                Ok(rounded.viewed(value.array.layout().clone()))
            }
            _ => Ok(value.array.clone()),
        }
    }

    /// Saves `operand`, the dense form of `value`, in as little memory as is worth it.
    pub(crate) fn save(&self, value: &Value, operand: &Array) -> Saved {
        let dtype = operand.dtype();
        let frugal = self.engine.backend.prefers_recomputing();
        Saved(match &value.recipe {
            Some(recipe) if frugal => {
                let (recipe, layout) = (Arc::clone(recipe), value.array.layout().clone());
                Arc::new(move |engine| engine.dense(&recipe(engine)?.viewed(layout.clone()), dtype))
            }
            _ => {
                let is_weight = value.slot == Some(Slot::Parameters);
                let kept = if frugal && is_weight { value.array.clone() } else { operand.clone() };
                Arc::new(move |engine| engine.dense(&kept, dtype))
            }
        })
    }

    /// Makes the dense array `output` a value. If any of `inputs` takes a gradient, `backward` will
    /// get the output's and their links.
    pub(crate) fn record<Links: AsRef<[Option<Link>]> + Send + 'static>(
        &self,
        output: Array,
        inputs: Links,
        backward: impl FnOnce(Array, Links, &mut Gradients) -> Result<()> + Send + 'static,
    ) -> Value {
        if inputs.as_ref().iter().all(Option::is_none) {
            return Value::untracked(output);
        }
        self.push(output, move |gradient, all| backward(gradient, inputs, all))
    }

    /// Makes the dense array `output` a value whose gradient goes to `step`.
    pub(crate) fn push(
        &self,
        output: Array,
        step: impl FnOnce(Array, &mut Gradients) -> Result<()> + Send + 'static,
    ) -> Value {
        let slot =
            self.tape.as_ref().map(|tape| tape.borrow_mut().push(&output, Some(Box::new(step))));
        Value { slot, ..Value::untracked(output) }
    }

    /// Makes the dense `array` a value whose gradient is kept.
    pub(crate) fn leaf(&self, array: Array) -> Value {
        let slot = self.tape.as_ref().map(|tape| tape.borrow_mut().push(&array, None));
        Value { slot, ..Value::untracked(array) }
    }

    /// Lets later operations save `recipe` in place of `value`.
    pub(crate) fn with_recipe(
        &self,
        value: Value,
        recipe: impl Fn(&Engine) -> Result<Array> + Send + Sync + 'static,
    ) -> Value {
        // Off the tape nothing else holds the recipe's inputs, and it would keep them alive.
        let recipe = value.slot.map(|_| Arc::new(recipe) as Recipe);
        Value { recipe, ..value }
    }
}
