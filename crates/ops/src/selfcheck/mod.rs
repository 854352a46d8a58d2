//! Runs every operation on small, awkward shapes, forward and backward, and compares devices.

mod cases;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};

use self::cases::{CASES, Case};
use crate::{Context, Engine, Init, ParamBuilder, Result, Role, Value};

/// How far one operation strays from the CPU's result.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Deviation {
    /// What was computed.
    pub name: &'static str,
    /// The output's root-mean-square error, as a share of its own size.
    pub output: f64,
    /// The largest such error among the gradients and running statistics.
    pub gradients: f64,
    /// The largest error that rounding explains.
    pub tolerance: f64,
}

impl Deviation {
    /// Whether both errors are within the tolerance.
    pub fn passes(&self) -> bool {
        self.output <= self.tolerance && self.gradients <= self.tolerance
    }
}

/// Compares each operation on `engine` with the same on the CPU in f32.
pub fn compare_with_cpu(engine: &Engine) -> Result<Vec<Deviation>> {
    let cpu = Engine::new(&Device::Cpu, DType::F32)?;
    let compare = |case: &Case| {
        let (expected, found) = (Outcome::of(case, &cpu)?, Outcome::of(case, engine)?);
        let mut gradients = 0.0;
        for (expected, found) in expected.results.iter().zip(&found.results) {
            gradients = relative_error(expected, found)?.max(gradients);
        }
        let output = relative_error(&expected.output, &found.output)?;
        Ok(Deviation { name: case.name, output, gradients, tolerance: tolerance(engine.dtype()) })
    };
    CASES.iter().map(compare).collect()
}

/// About 200 roundings of f32, or four of bf16.
fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 2e-5 } else { 1.6e-2 }
}

/// Infinite where `found` is not a number.
fn relative_error(expected: &Tensor, found: &Tensor) -> Result<f64> {
    let (expected, found) = (expected.to_dtype(DType::F64)?, found.to_dtype(DType::F64)?);
    let norm = |tensor: &Tensor| tensor.sqr()?.sum_all()?.sqrt()?.to_scalar::<f64>();
    let error = norm(&(&expected - found)?)? / norm(&expected)?.max(1e-12);
    Ok(if error.is_nan() { f64::INFINITY } else { error })
}

/// One forward and backward pass of a case. All tensors are on the CPU.
struct Outcome {
    /// The case's inputs, then its layer's parameters.
    #[cfg(test)]
    arguments: Vec<(Tensor, Role)>,
    output: Tensor,
    /// For each argument that can change: its gradient, or its new running statistic.
    results: Vec<Tensor>,
}

const NOISE_KEYS: [u32; 3] = [11, 5, 8];

/// Seeded numbers that bf16 holds exactly, so that every precision gets the same input.
fn numbers(name: &str, dims: &[usize]) -> Result<Tensor> {
    let low = if name.ends_with("running_var") || name == "mask" { 0.1 } else { -1.0 };
    Ok(Init::Uniform(low, 1.0).draw(dims, 1, name)?.to_dtype(DType::BF16)?.to_dtype(DType::F32)?)
}

impl Outcome {
    fn of(case: &Case, engine: &Engine) -> Result<Self> {
        Self::of_pass(case, engine, true)
    }

    /// A pass that is not `recorded` has no results.
    fn of_pass(case: &Case, engine: &Engine, recorded: bool) -> Result<Self> {
        let vb = ParamBuilder::default();
        let operation = (case.build)(&vb);
        let mut arguments = Vec::new();
        for (index, dims) in case.inputs.iter().enumerate() {
            arguments.push((numbers(&index.to_string(), dims)?, Role::Trainable));
        }
        let mut given = HashMap::new();
        for entry in vb.declarations() {
            arguments.push((numbers(&entry.name, &entry.dims)?, entry.role));
            given.insert(entry.name, arguments[arguments.len() - 1].0.clone());
        }
        let parameters = vb.finish(engine, given, 0)?;

        let batch = case.inputs[0][0].min(NOISE_KEYS.len());
        let noise = Value::untracked(engine.upload(&NOISE_KEYS[..batch], batch)?);
        let cx = if case.training {
            Context::training(engine, &noise)?
        } else {
            Context::inference(engine)
        };
        let cx = if recorded { cx.recording(&parameters) } else { cx };
        let watch = |(tensor, _): &(Tensor, Role)| {
            cx.watch(&Value::untracked(engine.copy(&engine.wrap(tensor)?, engine.storage())?))
        };
        let inputs =
            arguments[..case.inputs.len()].iter().map(watch).collect::<Result<Vec<_>>>()?;
        let output = operation(&cx, &inputs)?;

        let to_cpu = |value: &Value| -> Result<Tensor> {
            Ok(engine.export(value)?.to_device(&Device::Cpu)?)
        };
        let (exported, mut results) = (to_cpu(&output)?, Vec::new());
        if recorded {
            let (flat, seed) = (parameters.flat().zeros_like()?, numbers("seed", output.dims())?);
            let seed = engine.copy(&engine.wrap(&seed)?, output.array.dtype())?;
            let gradients = cx.into_tape().backward(engine, output, &seed, &engine.wrap(&flat)?)?;
            let changing =
                parameters.declarations().iter().filter(|entry| entry.role != Role::Frozen);
            for value in inputs.iter().chain(changing.map(|entry| entry.value())) {
                results.push(to_cpu(&gradients.of(value).unwrap_or(value.clone()))?);
            }
        }
        Ok(Self {
            results,
            output: exported,
            #[cfg(test)]
            arguments,
        })
    }
}
