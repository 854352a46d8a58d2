//! Arrays that are made once and kept for as long as their sources cannot change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::array::Stability;
use crate::pool::Pool;
use crate::{Array, Engine, Result, lock};

/// What was made, and from which views.
type Key = (String, Vec<usize>);
/// An array and its sources. It holds on to those, so that their addresses cannot come to mean
/// something else.
type Entry = (Array, Vec<Array>);

#[derive(Clone, Default)]
pub(crate) struct Cache {
    entries: Arc<Mutex<HashMap<Key, Entry>>>,
    /// Host memory apart from that of a pass, which goes back to the system with the cache.
    memory: Pool,
}

/// What an engine keeps while no parameter changes.
#[derive(Clone)]
pub(crate) struct FixedWeights {
    own: Cache,
    /// Shared by all predictors on one trunk.
    frozen: Arc<Cache>,
}

impl FixedWeights {
    /// `frozen` leads to the cache of the other predictors, if any are alive.
    pub fn beside(frozen: &mut Weak<Cache>) -> Self {
        let shared = frozen.upgrade().unwrap_or_default();
        *frozen = Arc::downgrade(&shared);
        Self { own: Cache::default(), frozen: shared }
    }
}

impl Cache {
    /// A dense copy that will outlive many passes.
    pub fn lasting_copy(&self, engine: &Engine, array: &Array) -> Result<Array> {
        if !engine.is_cpu() {
            return engine.wrap(&engine.tensor_of(array, array.dtype())?);
        }
        let mut apart = engine.clone();
        apart.pool = self.memory.clone();
        apart.copy(array, array.dtype())
    }

    fn remember(
        &self,
        key: Key,
        sources: &[&Array],
        stability: Stability,
        make: impl FnOnce() -> Result<Array>,
    ) -> Result<Array> {
        if let Some((array, _)) = lock(&self.entries).get(&key) {
            return Ok(array.clone());
        }
        // Not under the lock: `make` may derive other arrays on its way.
        let mut array = make()?;
        array.stability = stability;
        let entry = (array, sources.iter().copied().cloned().collect());
        Ok(lock(&self.entries).entry(key).or_insert(entry).0.clone())
    }
}

impl Engine {
    /// A table that depends only on `key`; `make` runs the first time.
    pub(crate) fn constant(
        &self,
        tag: &str,
        key: &[usize],
        make: impl FnOnce() -> Result<Array>,
    ) -> Result<Array> {
        self.constants.remember((tag.to_owned(), key.to_vec()), &[], Stability::Constant, make)
    }

    /// Whether something made from these arrays is kept for the next pass.
    pub(crate) fn keeps(&self, sources: &[&Array]) -> bool {
        self.cache_for(sources).is_some()
    }

    /// What `make` computes from `sources`, kept for as long as they cannot change.
    pub(crate) fn derived(
        &self,
        tag: &str,
        sources: &[&Array],
        make: impl FnOnce() -> Result<Array>,
    ) -> Result<Array> {
        let Some((cache, stability)) = self.cache_for(sources) else {
            return make();
        };
        let views = sources.iter().flat_map(|source| {
            [&[source.address()], source.dims(), source.layout().stride()].concat()
        });
        cache.remember((tag.to_owned(), views.collect()), sources, stability, || {
            cache.lasting_copy(self, &make()?)
        })
    }

    fn cache_for(&self, sources: &[&Array]) -> Option<(&Cache, Stability)> {
        match sources.iter().map(|source| source.stability).min()? {
            Stability::Transient => None,
            level @ Stability::UntilNextUpdate => Some((&self.fixed_weights.as_ref()?.own, level)),
            level @ Stability::WhilePredicting => {
                Some((&self.fixed_weights.as_ref()?.frozen, level))
            }
            level @ Stability::Constant => Some((&self.constants, level)),
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::*;
    use crate::{Context, Linear, ParamBuilder, Value};

    #[test]
    fn predictors_pack_a_frozen_layer_once_and_the_last_takes_that_with_it() {
        let (engine, vb) =
            (Engine::new(&Device::Cpu, DType::BF16).unwrap(), ParamBuilder::default());
        let layer = Linear::new(8, 8, &vb.frozen(true));
        vb.finish(&engine, HashMap::new(), 0).unwrap();
        let xs = Value::untracked(engine.zeros(&[2, 8], DType::F32).unwrap());
        let predictors = [(); 3].map(|()| engine.with_fixed_weights());
        for predictor in &predictors {
            layer.forward(&Context::inference(predictor), &xs).unwrap();
        }

        let count = |cache: &Cache| lock(&cache.entries).len();
        let caches = predictors.each_ref().map(|engine| engine.fixed_weights.as_ref().unwrap());
        assert_eq!(caches.map(|caches| (count(&caches.own), count(&caches.frozen))), [(0, 1); 3]);
        let shared = Arc::downgrade(&caches[0].frozen);
        assert_eq!(shared.strong_count(), 3);
        drop(predictors);
        assert_eq!((shared.strong_count(), count(&engine.constants)), (0, 0));
    }
}
