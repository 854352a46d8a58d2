//! The processes that train one model together, and sums over them.

use std::sync::Arc;

use candle_core::DType;

use crate::{Array, Engine, Error, Result};

/// The numbers in one message: 32 MiB. MPI counts in 32 bits, and its buffers grow with a message.
const BUCKET: usize = 8 << 20;
/// Where Open MPI, MPICH and Slurm tell a process how many were started with it.
const LAUNCHED: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// This process among those that `mpirun` or `srun` has started. By default it is alone.
///
/// All ranks must make the same calls in the same order.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<dyn World>>);

/// What carries sums between processes.
pub(crate) trait World: Send + Sync {
    fn place(&self) -> Place;
    fn sum_f32(&self, numbers: &mut [f32]);
    fn sum_f64(&self, numbers: &mut [f64]);
    fn leave(&self, has_failed: bool);
}

/// A process's number among all, and among those on its machine.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub index: usize,
    pub count: usize,
    pub on_machine: usize,
}

impl Ranks {
    /// Joins the processes that were started together with this one, if there are any. Call it once,
    /// and [`leave`](Self::leave) at the end. It is an error if there are, and the feature `mpi` is off.
    pub fn join() -> Result<Self> {
        let count =
            LAUNCHED.iter().find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
        let Some(count @ 2..) = count else { return Ok(Self::default()) };
        #[cfg(feature = "mpi")]
        return Ok(Self(Some(Arc::new(crate::mpi_world::MpiWorld::join(count)?))));
        #[cfg(not(feature = "mpi"))]
        Err(Error::Ranks(format!(
            "{count} were started, and this padcod was built without `--features mpi`"
        )))
    }

    /// Ends this process's part. If it has failed, that ends every rank at once, this one too: the
    /// others would wait for it for ever.
    pub fn leave(self, has_failed: bool) {
        self.0.iter().for_each(|world| world.leave(has_failed));
    }

    fn place(&self) -> Place {
        self.0.as_ref().map_or(Place { index: 0, count: 1, on_machine: 0 }, |world| world.place())
    }

    /// This rank's number, from 0. Rank 0 writes the files.
    pub fn index(&self) -> usize {
        self.place().index
    }

    /// The number of ranks.
    pub fn count(&self) -> usize {
        self.place().count
    }

    /// This rank's number among those on its machine, and so that of its GPU.
    pub(crate) fn index_on_machine(&self) -> usize {
        self.place().on_machine
    }

    /// Each number's mean over the ranks.
    pub fn mean<Numbers: AsMut<[f64]>>(&self, mut numbers: Numbers) -> Numbers {
        self.0.iter().for_each(|world| world.sum_f64(numbers.as_mut()));
        numbers.as_mut().iter_mut().for_each(|sum| *sum /= self.count() as f64);
        numbers
    }

    /// Whether any rank says so. None returns before all have called.
    pub fn any(&self, says_so: bool) -> bool {
        self.mean([f64::from(says_so)])[0] > 0.0
    }

    /// The bytes of rank 0. All ranks must give as many.
    pub fn of_the_first(&self, bytes: &[u8]) -> Vec<u8> {
        let own: Vec<f64> =
            bytes.iter().map(|&byte| if self.index() == 0 { byte.into() } else { 0.0 }).collect();
        self.mean(own).iter().map(|share| (share * self.count() as f64).round() as u8).collect()
    }
}

impl Engine {
    /// An engine whose training passes take batch statistics over all `ranks`.
    pub fn among(&self, ranks: &Ranks) -> Self {
        let mut engine = self.clone();
        engine.ranks = ranks.clone();
        engine
    }

    /// Replaces a dense f32 array by its sum over the ranks.
    pub(crate) fn sum_over_ranks(&self, mut array: Array) -> Result<()> {
        let Some(world) = &self.ranks.0 else { return Ok(()) };
        #[cfg(feature = "nccl")]
        if let Some(cuda) = self.backend.cuda() {
            return cuda.sum_over(&self.ranks, &array, BUCKET);
        }
        let sum = |numbers: &mut [f32]| {
            numbers.chunks_mut(BUCKET).for_each(|bucket| world.sum_f32(bucket))
        };
        if self.is_cpu() {
            sum(array.floats_mut());
            return Ok(());
        }
        let mut numbers = self.download(&array)?;
        sum(&mut numbers);
        self.backend.upload(bytemuck::cast_slice(&numbers), &mut array)
    }

    /// The elements of an array, once the device has computed them. A pass that asks cannot be replayed.
    pub(crate) fn download(&self, array: &Array) -> Result<Vec<f32>> {
        self.forbid_replay();
        self.tensor_of(array, DType::F32)?.flatten_all()?.to_vec1().map_err(Error::from)
    }
}
