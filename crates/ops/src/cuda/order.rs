//! Records launches as a graph whose only edges are their true dependencies.
//!
//! At a small batch most kernels fill only part of a GPU. Many are independent, such as a layer's
//! weight gradient and its input gradient, and in such a graph they run side by side.

use std::ops::Range;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{CudaEvent, CudaGraph, CudaStream, sys};
use fixedbitset::FixedBitSet;

use crate::{Array, Error, Result};

struct Node {
    reads: Vec<Range<usize>>,
    writes: Vec<Range<usize>>,
    /// The nodes that finish before this one starts.
    ancestors: FixedBitSet,
    done: CudaEvent,
}

/// A stream in capture, and the last node on it. Edges are made by waiting for other streams' events.
struct Lane {
    stream: Arc<CudaStream>,
    last: Option<usize>,
}

pub struct Order {
    lanes: Vec<Lane>,
    began: CudaEvent,
    nodes: Vec<Node>,
    /// Arrays outside the graph's own pool, which must live as long as it does.
    borrowed: Vec<Array>,
}

fn overlap(first: &[Range<usize>], second: &[Range<usize>]) -> bool {
    first.iter().any(|a| second.iter().any(|b| a.start < b.end && b.start < a.end))
}

impl Order {
    /// Starts to capture on a stream that nothing else uses.
    pub fn begin(stream: Arc<CudaStream>) -> Result<Self> {
        // Relaxed, because the pool may have to grow meanwhile.
        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        let began = stream.record_event(None)?;
        Ok(Self {
            lanes: vec![Lane { stream, last: None }],
            began,
            nodes: Vec::new(),
            borrowed: Vec::new(),
        })
    }

    pub fn record(
        &mut self,
        reads: Vec<Array>,
        writes: Vec<Array>,
        work: impl FnOnce(&CudaStream) -> Result<()>,
    ) -> Result<()> {
        let (reads, writes) = (self.ranges(reads), self.ranges(writes));
        let (mut parents, mut ancestors) =
            (Vec::new(), FixedBitSet::with_capacity(self.nodes.len()));
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let conflicts = || {
                overlap(&node.writes, &reads)
                    || overlap(&node.writes, &writes)
                    || overlap(&node.reads, &writes)
            };
            if !ancestors.contains(index) && conflicts() {
                parents.push(index);
                ancestors.insert(index);
                ancestors.union_with(&node.ancestors);
            }
        }
        let lane = self.lane_after(&ancestors)?;
        let Lane { stream, last } = &mut self.lanes[lane];
        for parent in parents.into_iter().filter(|&parent| Some(parent) != *last) {
            stream.wait(&self.nodes[parent].done)?;
        }
        work(stream)?;
        *last = Some(self.nodes.len());
        self.nodes.push(Node { reads, writes, ancestors, done: stream.record_event(None)? });
        Ok(())
    }

    fn ranges(&mut self, arrays: Vec<Array>) -> Vec<Range<usize>> {
        let ranges = arrays.iter().map(Array::bytes).collect();
        self.borrowed.extend(arrays.into_iter().filter(|array| !array.is_pooled()));
        ranges
    }

    /// A lane whose last node has to finish first anyway, so that it adds no edge.
    fn lane_after(&mut self, ancestors: &FixedBitSet) -> Result<usize> {
        let free = self
            .lanes
            .iter()
            .enumerate()
            .filter(|(_, lane)| lane.last.is_none_or(|last| ancestors.contains(last)));
        if let Some((index, _)) = free.max_by_key(|(_, lane)| lane.last) {
            return Ok(index);
        }
        let stream = self.lanes[0].stream.context().new_stream()?;
        stream.wait(&self.began)?;
        self.lanes.push(Lane { stream, last: None });
        Ok(self.lanes.len() - 1)
    }

    /// Ends the capture. This must be called after a failure too.
    pub fn finish(&mut self) -> Result<(CudaGraph, Vec<Array>)> {
        let origin = &self.lanes[0].stream;
        let joined = self.lanes[1..].iter().try_for_each(|lane| origin.join(&lane.stream));
        let graph = origin.end_capture(sys::CUgraphInstantiate_flags_enum(0))?;
        joined?;
        Ok((
            graph.ok_or_else(|| Error::Gpu("the capture gave no graph".into()))?,
            std::mem::take(&mut self.borrowed),
        ))
    }
}
