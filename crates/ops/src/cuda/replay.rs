//! A program on the GPU: run once kernel by kernel, then recorded as a graph and replayed.

use std::sync::{Arc, Mutex};

use candle_core::DType;
use candle_core::cuda::cudarc::driver::{CudaGraph, result};

use super::Cuda;
use super::order::Order;
use crate::pool::Pool;
use crate::{Array, Engine, Input, Pending, Result, lock};

/// A program for inputs of one set of shapes.
pub(crate) struct Replay {
    /// The caller's engine with a pool of its own: a graph goes on using memory that it has freed.
    engine: Engine,
    inputs: Vec<Array>,
    has_run: bool,
    graph: Option<Graph>,
}

struct Graph {
    graph: CudaGraph,
    output: Array,
    _borrowed: Vec<Array>,
}

// SAFETY: a graph may be used from any thread, though from only one at a time, which `&mut` ensures.
unsafe impl Send for Graph {}

impl Replay {
    pub fn new(engine: &Engine, inputs: &[Input]) -> Result<Self> {
        let mut engine = engine.clone();
        engine.pool = Pool::unhurried();
        let inputs = inputs.iter().map(|input| input.allocate(&engine)).collect::<Result<_>>()?;
        Ok(Self { engine, inputs, has_run: false, graph: None })
    }

    pub fn takes(&self, inputs: &[Input]) -> bool {
        self.inputs.len() == inputs.len()
            && inputs.iter().zip(&self.inputs).all(|(input, array)| input.fits(array))
    }

    pub fn run(
        &mut self,
        cuda: &Cuda,
        inputs: &[Input],
        body: impl FnOnce(&Engine, &[Array]) -> Result<Array>,
    ) -> Result<Pending> {
        let (stream, pinned) = (&cuda.card.stream, &cuda.card.pinned);
        cuda.card.context.bind_to_thread()?;
        for (input, array) in inputs.iter().zip(&self.inputs) {
            pinned.upload(stream, input.bytes, array)?;
        }
        let body = |engine: &Engine| engine.dense(&body(engine, &self.inputs)?, DType::F32);
        // The first run makes the tables and plans, which cannot be done while recording.
        if !self.has_run || self.engine.is_tracing() {
            let output = body(&self.engine)?;
            self.has_run = true;
            return Ok(Pending::new(pinned.download(stream, &output)?));
        }
        let Graph { graph, output, .. } = match &self.graph {
            Some(graph) => graph,
            None => self.graph.insert(record(cuda, &self.engine, body)?),
        };
        // SAFETY: the graph's memory is its pool's or borrowed, and `self` holds both.
        unsafe { result::graph::launch(graph.cu_graph_exec(), stream.cu_stream()) }?;
        Ok(Pending::new(pinned.download(stream, output)?))
    }
}

fn record(
    cuda: &Cuda,
    engine: &Engine,
    body: impl FnOnce(&Engine) -> Result<Array>,
) -> Result<Graph> {
    let order = Mutex::new(Order::begin(cuda.card.context.new_stream()?)?);
    let recorder = Arc::new(Cuda { card: cuda.card.clone(), recording: Some(order) });
    let mut engine = engine.clone();
    engine.backend = recorder.clone();
    let output = body(&engine);
    let finished = lock(recorder.recording.as_ref().expect("set above")).finish();
    let (output, (graph, borrowed)) = (output?, finished?);
    Ok(Graph { graph, output, _borrowed: borrowed })
}
