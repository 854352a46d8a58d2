//! The recipe and the model with which a run starts or goes on.

use std::path::Path;

use padcod_model::{CodModel, LoadOptions};
use padcod_ops::Engine;

use crate::run_folder::{CHECKPOINT, CONFIG};
use crate::{Recipe, Result};

impl Recipe {
    /// The recipe of the run in `folder`, if one has been started there.
    pub fn of_run(folder: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = folder.as_ref().join(CONFIG);
        path.exists().then(|| Self::recorded(&path)).transpose()
    }

    /// The recipe of the run in `folder`, if that has a checkpoint.
    pub fn of_checkpoint(folder: impl AsRef<Path>) -> Result<Option<Self>> {
        Ok(Self::of_run(&folder)?.filter(|_| folder.as_ref().join(CHECKPOINT).exists()))
    }

    /// The model ahead of its first step.
    pub fn build_model(&self, engine: &Engine) -> Result<CodModel> {
        let builder = CodModel::builder().options(self.model.clone()).seed(self.train.seed);
        Ok(builder.dtype(engine.dtype()).build(engine.device())?)
    }

    /// The model to [resume](crate::Trainer::resume) the run in `folder` with. If the checkpoint
    /// there is of this recipe's model, it is that, and the file that the run started from is not read.
    pub fn model_to_resume(&self, folder: impl AsRef<Path>, engine: &Engine) -> Result<CodModel> {
        let checkpoint = folder.as_ref().join(CHECKPOINT);
        let Some(Self { model: mut earlier, .. }) = Self::of_checkpoint(folder)? else {
            return self.build_model(engine);
        };
        // A file counts as a copy of the run's backbone. If it is not, its hash will tell.
        let (mut now, copy) = (self.clone(), self.model.backbone.path().map(Path::to_owned));
        if copy.is_some() {
            earlier.backbone = now.model.backbone.clone();
            now.model.normalisation = now.model.normalisation.or(earlier.normalisation);
        }
        now.model.attention_heads = now.model.attention_heads.or(earlier.attention_heads);
        if now.model != earlier {
            return now.build_model(engine);
        }
        let options = LoadOptions { backbone: copy, dtype: Some(engine.dtype()), head: None };
        Ok(CodModel::load_with(checkpoint, engine.device(), &options)?)
    }
}
