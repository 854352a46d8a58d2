//! A program on the GPU: run once kernel by kernel, then recorded as a graph and replayed.

use std::sync::{Arc, Mutex};

use candle_core::cuda::cudarc::driver::{CudaGraph, result};

use super::Cuda;
use super::order::Order;
use crate::pool::Pool;
use crate::{Array, Engine, Pending, Result, lock};

/// What a program on inputs of one set of shapes has made so far.
#[derive(Default)]
pub(crate) struct Replay {
    /// A pool of its own, since a graph goes on using memory that it has freed. `None` until it has run.
    pool: Option<Pool>,
    graph: Option<Graph>,
}

struct Graph {
    graph: CudaGraph,
    output: Array,
    _borrowed: Vec<Array>,
}

// SAFETY: a graph may be used from any thread, though from only one at a time, which `&mut` ensures.
unsafe impl Send for Graph {}
// SAFETY: a graph is reached only through `&mut Replay`, so sharing one gives no access to it.
unsafe impl Sync for Graph {}

impl Replay {
    pub fn run(
        &mut self,
        cuda: &Cuda,
        engine: &Engine,
        body: impl FnOnce(&Engine) -> Result<Array>,
    ) -> Result<Pending> {
        let (stream, pinned, mut engine) = (&cuda.card.stream, &cuda.card.pinned, engine.clone());
        cuda.card.context.bind_to_thread()?;
        engine.pool = self.pool.clone().unwrap_or_else(Pool::unhurried);
        // The first run makes the tables and plans, which cannot be done while recording.
        if self.pool.is_none() || !engine.may_replay() {
            let output = body(&engine)?;
            self.pool = Some(engine.pool);
            return Ok(Pending::new(pinned.download(stream, &output)?));
        }
        let Graph { graph, output, .. } = match &self.graph {
            Some(graph) => graph,
            None => self.graph.insert(record(cuda, engine, body)?),
        };
        // SAFETY: the graph's memory is its pool's, borrowed, or the program's inputs; all are alive.
        unsafe { result::graph::launch(graph.cu_graph_exec(), stream.cu_stream()) }?;
        Ok(Pending::new(pinned.download(stream, output)?))
    }
}

fn record(
    cuda: &Cuda,
    mut engine: Engine,
    body: impl FnOnce(&Engine) -> Result<Array>,
) -> Result<Graph> {
    let order = Mutex::new(Order::begin(cuda.card.context.new_stream()?)?);
    let recorder = Arc::new(Cuda { card: cuda.card.clone(), recording: Some(order) });
    engine.backend = recorder.clone();
    let output = body(&engine);
    let finished = lock(recorder.recording.as_ref().expect("set above")).finish();
    let (output, (graph, borrowed)) = (output?, finished?);
    Ok(Graph { graph, output, _borrowed: borrowed })
}
