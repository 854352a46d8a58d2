//! Sums over the ranks through MPI.

use std::sync::Mutex;

use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};

use crate::ranks::{Place, World};
use crate::{Error, Result, lock};

pub struct MpiWorld {
    /// The lock keeps calls apart: they come from any thread of the pool.
    universe: Mutex<Option<Universe>>,
    place: Place,
}

impl MpiWorld {
    /// `launched` is the number of processes according to their launcher.
    pub fn join(launched: usize) -> Result<Self> {
        let wanted = mpi::Threading::Serialized;
        let (universe, threading) = mpi::initialize_with_threading(wanted)
            .ok_or_else(|| Error::Ranks("they were joined twice".into()))?;
        let world = universe.world();
        let [index, count, on_machine] =
            [world.rank(), world.size(), world.split_shared(0).rank()].map(|n| n as usize);
        if threading < wanted {
            return Err(Error::Ranks("this MPI was built without support for threads".into()));
        }
        if count != launched {
            return Err(Error::Ranks(format!(
                "{launched} were started, and MPI sees {count}; use the mpirun of the MPI that padcod was built with, or srun --mpi=pmix"
            )));
        }
        Ok(Self { universe: Mutex::new(Some(universe)), place: Place { index, count, on_machine } })
    }

    fn sum<T: Equivalence + Clone>(&self, numbers: &mut [T]) {
        let own = numbers.to_vec();
        let universe = lock(&self.universe);
        let world = universe.as_ref().expect("ranks sum nothing after `leave`").world();
        world.all_reduce_into(&own[..], numbers, SystemOperation::sum());
    }
}

impl World for MpiWorld {
    fn place(&self) -> Place {
        self.place
    }

    fn sum_f32(&self, numbers: &mut [f32]) {
        self.sum(numbers);
    }

    fn sum_f64(&self, numbers: &mut [f64]) {
        self.sum(numbers);
    }

    fn leave(&self, has_failed: bool) {
        match lock(&self.universe).take() {
            Some(universe) if has_failed => universe.world().abort(1),
            universe => drop(universe),
        }
    }
}

impl Drop for MpiWorld {
    /// Leaving waits for all ranks. After a panic they would never come, whereas the launcher ends a
    /// job in which a process has gone without it.
    fn drop(&mut self) {
        std::mem::forget(lock(&self.universe).take());
    }
}
