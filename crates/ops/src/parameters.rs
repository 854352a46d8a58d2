//! Named weights. Layers declare them first; then all get their memory and values at once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use candle_core::{DType, Layout, Tensor, Var};
use rayon::prelude::*;

use crate::array::Stability;
use crate::tape::Slot;
use crate::{Array, Engine, Error, Init, Result, Value};

/// Each trainable parameter starts at a multiple of this in the flat buffer.
pub(crate) const BLOCK: usize = 64;
/// A GPU indexes the flat buffer with 32 bits. Training this many takes 32 GB.
const MAX_TRAINABLE: usize = 2_000_000_000;

/// What training does to a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The optimiser updates it.
    Trainable,
    /// It never changes.
    Frozen,
    /// A training pass updates it: a running mean or variance.
    Statistic,
}

/// A layer's handle on one of its weights. It dereferences to a [`Value`] once
/// [`ParamBuilder::finish`] has run.
#[derive(Clone, Default)]
pub struct Param(Arc<OnceLock<Value>>);

impl Deref for Param {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.0.get().expect("a layer runs only after `ParamBuilder::finish`")
    }
}

/// A parameter as a layer declared it.
#[derive(Clone)]
pub struct Declaration {
    /// Its key in a weight file.
    pub name: String,
    /// Its shape there.
    pub dims: Vec<usize>,
    /// What training does to it.
    pub role: Role,
    /// How many layers of a pretrained trunk it lies below the new ones, which are at 0.
    pub depth: usize,
    init: Init,
    param: Param,
}

/// Collects declarations under a dotted prefix, as candle's `VarBuilder` does.
#[derive(Clone, Default)]
pub struct ParamBuilder {
    declared: Rc<RefCell<Vec<Declaration>>>,
    prefix: String,
    frozen: bool,
    depth: usize,
}

impl ParamBuilder {
    /// A builder for the names under `name`.
    pub fn pp(&self, name: impl std::fmt::Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// A builder whose parameters are frozen, or trainable.
    pub fn frozen(&self, frozen: bool) -> Self {
        Self { frozen, ..self.clone() }
    }

    /// A builder whose parameters have this [depth](Declaration::depth).
    pub fn at_depth(&self, depth: usize) -> Self {
        Self { depth, ..self.clone() }
    }

    /// Declares a running statistic.
    pub fn statistic(&self, name: &str, dims: &[usize], init: Init) -> Param {
        self.declare(name, dims, init, Role::Statistic)
    }

    /// Declares a weight.
    pub fn param(&self, name: &str, dims: &[usize], init: Init) -> Param {
        self.declare(name, dims, init, if self.frozen { Role::Frozen } else { Role::Trainable })
    }

    fn declare(&self, name: &str, dims: &[usize], init: Init, role: Role) -> Param {
        let (name, param) = (format!("{}{name}", self.prefix), Param::default());
        let declaration = Declaration {
            name,
            dims: dims.to_vec(),
            role,
            depth: self.depth,
            init,
            param: param.clone(),
        };
        self.declared.borrow_mut().push(declaration);
        param
    }

    /// All that has been declared through this builder and its relatives.
    pub fn declarations(&self) -> Vec<Declaration> {
        self.declared.borrow().clone()
    }

    /// Gives each parameter its tensor in `given`, or else its initial values under `seed`.
    pub fn finish(
        self,
        engine: &Engine,
        given: HashMap<String, Tensor>,
        seed: u64,
    ) -> Result<Parameters> {
        self.fill(engine, given, seed, &[])
    }

    /// As [`finish`](Self::finish), but the frozen parameters are those of `other`, in the same memory.
    pub fn finish_beside(
        self,
        other: &Parameters,
        given: HashMap<String, Tensor>,
    ) -> Result<Parameters> {
        self.fill(&other.engine, given, 0, &other.declared)
    }

    fn fill(
        self,
        engine: &Engine,
        mut given: HashMap<String, Tensor>,
        seed: u64,
        others: &[Declaration],
    ) -> Result<Parameters> {
        let declared = self.declared.take();
        let trainable = declared.iter().filter(|entry| entry.role == Role::Trainable);
        let length: usize = trainable.map(Declaration::padded_len).sum();
        if length > MAX_TRAINABLE {
            return Err(Error::Unsupported(format!(
                "this model would train {} million weights, and the limit is {}; lower the head's channels",
                length / 1_000_000,
                MAX_TRAINABLE / 1_000_000
            )));
        }
        let flat = Var::zeros(length.max(BLOCK), DType::F32, engine.device())?;
        let mut flat_array = engine.wrap(&flat)?;
        flat_array.stability = Stability::UntilNextUpdate;

        let mut own = Vec::new();
        for entry in &declared {
            let is_same = |other: &&Declaration| {
                [other.role, entry.role] == [Role::Frozen; 2]
                    && (&other.name, &other.dims) == (&entry.name, &entry.dims)
            };
            match others.iter().find(is_same) {
                Some(other) => _ = entry.param.0.get_or_init(|| other.value().clone()),
                None => own.push(entry),
            }
        }
        let sources: Vec<_> = own.iter().map(|entry| given.remove(&entry.name)).collect();
        let tensors = own.par_iter().zip(sources).map(|(entry, source)| match source {
            Some(tensor) => Ok(tensor.to_dtype(DType::F32)?),
            None => entry.init.draw(&entry.dims, seed, &entry.name),
        });
        let tensors = tensors.collect::<Result<Vec<Tensor>>>()?;

        let mut offset = 0;
        for (entry, tensor) in own.into_iter().zip(tensors) {
            let tensor = tensor.to_device(engine.device())?;
            let source = engine.wrap(&tensor)?;
            source.expect_dims("a parameter", &entry.dims)?;
            let value = match entry.role {
                Role::Trainable => {
                    let layout = Layout::contiguous_with_offset(entry.dims.as_slice(), offset);
                    let array = flat_array.viewed(layout);
                    engine.assign(&array, &tensor)?;
                    offset += entry.padded_len();
                    Value { slot: Some(Slot::Parameters), ..Value::untracked(array) }
                }
                Role::Frozen => Value::untracked(pack_frozen(engine, &source)?),
                Role::Statistic => {
                    Value::untracked(engine.constants.lasting_copy(engine, &source)?)
                }
            };
            entry.param.0.get_or_init(|| value);
        }
        Ok(Parameters { engine: engine.clone(), declared, flat, flat_array })
    }
}

/// A frozen matrix is laid out once in the order in which the forward product reads it.
fn pack_frozen(engine: &Engine, source: &Array) -> Result<Array> {
    let mut packed = match source.dims() {
        [_, _] => engine.constants.lasting_copy(engine, &source.transposed()?)?.transposed()?,
        _ => engine.constants.lasting_copy(engine, source)?,
    };
    packed.stability = Stability::Constant;
    Ok(packed)
}

impl Declaration {
    /// The number of elements.
    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    /// The parameter itself, once the builder has finished.
    pub fn value(&self) -> &Value {
        &self.param
    }

    fn padded_len(&self) -> usize {
        self.count().next_multiple_of(BLOCK)
    }
}

/// All weights of a model. The trainable ones are views of one flat f32 variable.
///
/// Kernels take no lock on them. So while one thread changes them, by an update or by a training
/// pass, which moves the running statistics, no other may use the model.
pub struct Parameters {
    engine: Engine,
    declared: Vec<Declaration>,
    flat: Var,
    flat_array: Array,
}

impl Parameters {
    /// The engine on whose device the weights lie.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Each parameter, in the order of declaration.
    pub fn declarations(&self) -> &[Declaration] {
        &self.declared
    }

    /// All trainable parameters as one variable, which any candle optimiser can update.
    pub fn flat(&self) -> &Var {
        &self.flat
    }

    /// Cuts a tensor laid out like [`flat`](Self::flat), such as its gradient, into named parts.
    pub fn split(&self, flat: &Tensor) -> Result<Vec<(String, Tensor)>> {
        let part = |(entry, range): (&Declaration, Range<usize>)| {
            let tensor =
                flat.narrow(0, range.start, entry.count())?.reshape(entry.dims.as_slice())?;
            Ok((entry.name.clone(), tensor))
        };
        self.trainable().map(part).collect()
    }

    /// Copies of the parameters that have one of these roles.
    pub fn tensors(&self, roles: &[Role]) -> Result<Vec<(String, Tensor)>> {
        let chosen = self.declared.iter().filter(|entry| roles.contains(&entry.role));
        chosen.map(|entry| Ok((entry.name.clone(), self.engine.export(&entry.param)?))).collect()
    }

    /// Overwrites each trainable parameter and statistic for which `tensors` has an entry.
    pub fn assign(&self, tensors: &HashMap<String, Tensor>) -> Result<()> {
        for entry in self.declared.iter().filter(|entry| entry.role != Role::Frozen) {
            if let Some(tensor) = tensors.get(&entry.name) {
                self.engine.assign(&entry.param.array, tensor)?;
            }
        }
        Ok(())
    }

    pub(crate) fn flat_array(&self) -> &Array {
        &self.flat_array
    }

    /// The trainable parameters, each with its padded range of the flat buffer.
    pub(crate) fn trainable(&self) -> impl Iterator<Item = (&Declaration, Range<usize>)> {
        self.declared.iter().filter(|entry| entry.role == Role::Trainable).map(|entry| {
            let start = entry.param.array.layout().start_offset();
            (entry, start..start + entry.padded_len())
        })
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn parameters_beside_others_have_their_frozen_memory_and_none_of_the_rest() {
        let declare = || {
            let vb = ParamBuilder::default();
            let params = [("trunk", true), ("adapter", false)]
                .map(|(name, frozen)| vb.frozen(frozen).param(name, &[8, 8], Init::Normal(1.0)));
            (vb, params)
        };
        let ((first, [trunk, adapter]), (second, [same_trunk, other_adapter])) =
            (declare(), declare());
        let first = first
            .finish(&Engine::new(&Device::Cpu, DType::F32).unwrap(), HashMap::new(), 0)
            .unwrap();
        second.finish_beside(&first, HashMap::new()).unwrap();
        assert_eq!(trunk.array.address(), same_trunk.array.address());
        assert_ne!(adapter.array.address(), other_adapter.array.address());
    }
}
