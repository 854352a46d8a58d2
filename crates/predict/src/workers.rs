//! Threads around the model, which takes their photos in turn.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;

/// `work` on each item, by a few threads that decode and encode, in the items' order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let worker = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results: Vec<(usize, R)> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores.clamp(2, 8)).map(|_| scope.spawn(worker)).collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Threads for the kernels alone. Those of the caller's rayon pool could all be waiting for the
/// model, or, between two kernels, take on a photo that waits for it.
#[derive(Default)]
pub struct KernelThreads(Option<ThreadPool>);

impl KernelThreads {
    /// `work` on as many threads as the first caller's pool has.
    pub fn run<R: Send>(&mut self, work: impl FnOnce() -> R + Send) -> Result<R> {
        let pool = match &mut self.0 {
            Some(pool) => pool,
            none => none.insert(
                ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build()?,
            ),
        };
        // Unlike one of rayon's, a plain thread does nothing else while it waits.
        let result = thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
        Ok(result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}
