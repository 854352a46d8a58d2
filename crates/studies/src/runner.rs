//! Training and scoring runs in one folder, each at most once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use padcod_data::{is_vacant, try_lock};
use padcod_model::{Backbone, CodModel, LoadOptions, hash_model_file};
use padcod_ops::Engine;
use padcod_train::{Event, MODEL_FILE, Recipe, Trainer};

use crate::record::Record;
use crate::{Error, Outcome, Photos, Result};

/// Marks a folder as a study's, whose tables may be replaced.
const MARK: &str = ".padcod-study";
/// Held while a run is trained and scored.
const RESERVED: &str = ".reserved";

/// One run to train and score.
#[derive(Clone, Debug)]
pub struct Job {
    /// What to train, and how.
    pub recipe: Recipe,
    /// What to train on.
    pub data: Photos,
    /// What to score on.
    pub tests: Vec<Photos>,
}

/// Keeps a study's runs under `runs/`, each in a folder named after a hash of its settings and data.
/// So a run is found again, by any study, exactly if those are the same.
pub struct Runner {
    folder: PathBuf,
    engine: Engine,
    /// Of weight files, which are large and asked about after every run.
    hashes: RefCell<HashMap<HashedFile, String>>,
}

/// What a file serves as, its name, and its time of change.
type HashedFile = (&'static str, PathBuf, Option<SystemTime>);

/// A job that no other process is doing, or will for as long as this lives.
pub(crate) struct Reserved<'a> {
    job: Job,
    folder: PathBuf,
    engine: &'a Engine,
    _lock: File,
}

impl Runner {
    /// A runner in `folder`, which must be new, empty or a study's. Nothing is written yet.
    pub fn new(folder: impl AsRef<Path>, engine: &Engine) -> Result<Self> {
        let folder = folder.as_ref().to_owned();
        // In this order, since another process that starts there writes the mark first.
        if !is_vacant(&folder)? && !folder.join(MARK).exists() {
            return Err(Error::FolderInUse(folder));
        }
        Ok(Self { folder, engine: engine.clone(), hashes: RefCell::default() })
    }

    /// The study's folder, made if need be.
    pub(crate) fn claim(&self) -> Result<&Path> {
        // Not through a temporary file, which a shard that starts just now would clear away.
        let path = self.folder.join(MARK);
        let mark = fs::create_dir_all(&self.folder).and_then(|()| File::create(&path));
        mark.map_err(|cause| padcod_data::Error::Write { path, cause })?;
        Ok(&self.folder)
    }

    /// The job's outcome, if nothing is left to do for it. It is an error if it names an absent file.
    pub(crate) fn finished(&self, job: &Job) -> Result<Option<Outcome>> {
        let folder = self.folder_of(job)?;
        Ok(Record::read(&folder).and_then(|record| record.outcome(folder, &job.tests)))
    }

    /// `None` if another process is doing the job; or may be, if it is another shard's and the file
    /// system has no locks.
    pub(crate) fn reserve(&self, job: Job, is_own: bool) -> Result<Option<Reserved<'_>>> {
        let folder = self.folder_of(&job)?;
        let lock = try_lock(&folder, RESERVED)?.filter(|lock| is_own || lock.try_lock().is_ok());
        Ok(lock.map(|_lock| Reserved { job, folder, engine: &self.engine, _lock }))
    }

    fn folder_of(&self, job: &Job) -> Result<PathBuf> {
        // Files count by their content, wherever they lie.
        let mut recipe = job.recipe.clone();
        let backbone = &job.recipe.model.backbone;
        let file = backbone.path().map_or(backbone.to_string().into(), Path::to_owned);
        recipe.model.backbone =
            Backbone::File(self.hash("backbone", file, || Ok(backbone.fingerprint()?))?);
        if let Some(path) = &mut recipe.model.init {
            *path = self.hash("init", path.clone(), || hash_model_file(path))?;
        }
        let identity = recipe.to_toml()? + self.engine.dtype().as_str() + &job.data.fingerprint;
        let (hash, head) =
            (blake3::hash(identity.as_bytes()).to_hex(), serde_json::json!(recipe.model.head));
        let backbone = backbone.weight_set().map_or("own", |set| set.name);
        let name = format!("{backbone}-{}-{}", head.as_str().unwrap_or_default(), &hash[..12]);
        Ok(self.folder.join("runs").join(name))
    }

    fn hash(
        &self,
        role: &'static str,
        file: PathBuf,
        compute: impl FnOnce() -> padcod_model::Result<String>,
    ) -> Result<PathBuf> {
        let changed = file.metadata().and_then(|file| file.modified()).ok();
        let (key, mut known) = ((role, file, changed), self.hashes.borrow_mut());
        if !known.contains_key(&key) {
            known.insert(key.clone(), compute()?);
        }
        Ok(PathBuf::from(&known[&key]))
    }
}

impl Reserved<'_> {
    /// Does what is left of the job. `None` if the observer stopped it; it then goes on next time.
    pub fn run(self, observer: impl FnMut(&Event) -> ControlFlow<()>) -> Result<Option<Outcome>> {
        let Self { job: Job { mut recipe, data, tests }, folder, engine, _lock } = self;
        let (model, mut record) = match Record::read(&folder) {
            Some(record) => {
                let backbone = recipe.model.backbone.path().map(Path::to_owned);
                let options = LoadOptions { backbone, dtype: Some(engine.dtype()), head: None };
                (CodModel::load_with(folder.join(MODEL_FILE), engine.device(), &options)?, record)
            }
            None => {
                // The model that it started from is the same, but may have moved with the study.
                if let Some(earlier) = Recipe::of_checkpoint(&folder)? {
                    recipe.model.init = earlier.model.init;
                }
                let trainer = Trainer::new(recipe.model_to_resume(&folder, engine)?, recipe.train);
                let trained = trainer.observe(observer).resume(data.dataset(), &folder)?;
                if !trained.finished {
                    return Ok(None);
                }
                let record = Record::new(&trained.model, &folder)?;
                (trained.model, record)
            }
        };
        record.score(model, &tests, &folder)?;
        Ok(record.outcome(folder, &tests))
    }
}
