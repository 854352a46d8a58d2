//! The record of a forward pass, and the walk back along it.
//!
//! Each node holds only what its backward step needs, and lets go of it as the walk passes. A
//! gradient has the layout of the array it belongs to, so a view of a value is the same view of
//! its gradient. All parameters count as one array, and each parameter as a view of it.

use candle_core::{DType, Layout};

use crate::array::Target;
use crate::op::elementwise::{ColumnSum, Combine};
use crate::{Array, Engine, Error, Result, Value};

/// The array that a value is a view of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    Parameters,
    Node(usize),
}

/// Where a value's gradient goes. It does not keep the value alive.
#[derive(Clone)]
pub(crate) struct Link {
    slot: Slot,
    layout: Layout,
    dtype: DType,
}

impl Link {
    pub fn new(slot: Slot, array: &Array) -> Self {
        Self { slot, layout: array.layout().clone(), dtype: array.dtype() }
    }
}

type Backward = Box<dyn FnOnce(Array, &mut Gradients) -> Result<()> + Send>;

/// The operations of one pass, in order.
#[derive(Default)]
pub(crate) struct Tape {
    shapes: Vec<Vec<usize>>,
    steps: Vec<Option<Backward>>,
}

impl Tape {
    pub(crate) fn push(&mut self, output: &Array, backward: Option<Backward>) -> Slot {
        self.shapes.push(output.dims().to_vec());
        self.steps.push(backward);
        Slot::Node(self.steps.len() - 1)
    }

    /// Walks back from `output`, whose gradient is `seed`, and adds the parameters' gradients to
    /// `flat`, which has the length of [`Parameters::flat`](crate::Parameters::flat).
    pub(crate) fn backward(
        self,
        engine: &Engine,
        output: Value,
        seed: &Array,
        flat: &Array,
    ) -> Result<Gradients> {
        let slot = output.slot.ok_or_else(|| {
            Error::Unsupported("the output depends on nothing that takes a gradient".into())
        })?;
        let link = Link::new(slot, &output.array);
        drop(output);
        let mut gradients = Gradients {
            engine: engine.clone(),
            nodes: vec![None; self.shapes.len()],
            shapes: self.shapes,
            parameters: flat.clone(),
        };
        gradients.add(Some(link), seed.clone())?;
        for (node, step) in self.steps.into_iter().enumerate().rev() {
            let Some(step) = step else { continue };
            if let Some(gradient) = gradients.nodes[node].take() {
                step(gradient, &mut gradients)?;
            }
        }
        Ok(gradients)
    }
}

/// The gradients summed so far in a walk; after it, those of [watched](crate::Context::watch) values.
pub(crate) struct Gradients {
    pub(crate) engine: Engine,
    shapes: Vec<Vec<usize>>,
    nodes: Vec<Option<Array>>,
    pub(crate) parameters: Array,
}

impl Gradients {
    /// The gradient of a parameter or a watched value, if any reached it.
    pub fn of(&self, value: &Value) -> Option<Value> {
        let whole = match value.slot? {
            Slot::Parameters => &self.parameters,
            Slot::Node(node) => self.nodes.get(node)?.as_ref()?,
        };
        Some(Value::untracked(whole.viewed(value.array.layout().clone())))
    }

    /// Adds the dense array `gradient`, with one element for each of the linked view's.
    pub(crate) fn add(&mut self, link: Option<Link>, gradient: Array) -> Result<()> {
        let Some(link) = link else { return Ok(()) };
        let gradient =
            self.engine.dense(&gradient, gradient.dtype())?.reshape(link.layout.dims())?;
        match self.vacant_node(&link) {
            Some(node) if link.layout.is_contiguous() && gradient.layout().start_offset() == 0 => {
                self.nodes[node] = Some(gradient.reshape(&self.shapes[node])?);
                Ok(())
            }
            _ if repeated_axes(&link.layout).is_empty() => {
                let target = self.target(&link)?;
                self.engine.run(Combine::copy(&gradient, target))
            }
            _ => self.add_repeated(link, &gradient),
        }
    }

    /// Lets a kernel compute the gradient straight into its sum. The target is dense.
    pub(crate) fn write(
        &mut self,
        link: Option<Link>,
        compute: impl FnOnce(&Engine, Target) -> Result<()>,
    ) -> Result<()> {
        let Some(link) = link else { return Ok(()) };
        if link.layout.is_contiguous() {
            let target = self.target(&link)?;
            return compute(&self.engine, target);
        }
        let gradient = self.engine.empty(link.layout.dims(), link.dtype)?;
        compute(&self.engine, Target::overwrite(&gradient))?;
        self.add(Some(link), gradient)
    }

    /// The running sum of a dense f32 value's gradient, for kernels that can only add.
    pub(crate) fn sum(&mut self, link: Option<Link>) -> Result<Option<Array>> {
        let Some(link) = link else { return Ok(None) };
        let Target { mut array, add } = self.target(&link)?;
        if !array.layout().is_contiguous() || array.dtype() != DType::F32 {
            return Err(array.misfit("a summed gradient", "a dense f32 array".into()));
        }
        if !add {
            self.engine.backend.clear(&mut array)?;
        }
        Ok(Some(array))
    }

    /// The linked node, if the link covers all of it and it has no gradient yet.
    fn vacant_node(&self, link: &Link) -> Option<usize> {
        let Slot::Node(node) = link.slot else { return None };
        let covered = link.layout.shape().elem_count()
            == self.shapes[node].iter().product::<usize>()
            && repeated_axes(&link.layout).is_empty();
        (covered && self.nodes[node].is_none()).then_some(node)
    }

    fn target(&mut self, link: &Link) -> Result<Target> {
        let Slot::Node(node) = link.slot else {
            return Ok(Target::add_to(&self.parameters.viewed(link.layout.clone())));
        };
        let add = self.vacant_node(link).is_none();
        let whole = match self.nodes[node].take() {
            Some(sum) => self.engine.unshared(sum)?,
            None if add => self.engine.zeros(&self.shapes[node], link.dtype)?,
            None => self.engine.empty(&self.shapes[node], link.dtype)?,
        };
        Ok(Target { array: self.nodes[node].insert(whole).viewed(link.layout.clone()), add })
    }

    /// The gradient of a broadcast view is summed over the axes that repeat.
    fn add_repeated(&mut self, mut link: Link, gradient: &Array) -> Result<()> {
        let repeated = repeated_axes(&link.layout);
        let others = (0..gradient.dims().len()).filter(|axis| !repeated.contains(axis));
        let order: Vec<usize> = repeated.iter().copied().chain(others).collect();
        for &axis in &repeated {
            link.layout = link.layout.narrow(axis, 0, 1)?;
        }
        let width = link.layout.shape().elem_count();
        let rows = self.engine.dense(&gradient.permute(&order)?, gradient.dtype())?;
        let sum = self.engine.zeros(&[width], DType::F32)?;
        let xs = &rows.reshape(&[gradient.len() / width, width])?;
        self.engine.run(ColumnSum { xs, sum: sum.clone() })?;
        self.add(Some(link), sum)
    }
}

fn repeated_axes(layout: &Layout) -> Vec<usize> {
    let repeats = |&axis: &usize| layout.stride()[axis] == 0 && layout.dims()[axis] > 1;
    (0..layout.dims().len()).filter(repeats).collect()
}
