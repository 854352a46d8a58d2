//! The files of a run, and the rules that keep one run from harming another.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use padcod_data::{OutputFolder, is_vacant, try_lock, write_atomically};

use crate::log::LOG;
use crate::{Error, Recipe, Result};

/// The name of the trained model in a run's folder.
pub const MODEL_FILE: &str = "model.safetensors";
pub const CONFIG: &str = "config.toml";
pub const CHECKPOINT: &str = "checkpoint.safetensors";
const LOCK: &str = ".lock";

/// A run's folder, locked against other processes for as long as this lives.
pub struct RunFolder {
    path: PathBuf,
    _locks: Option<(File, OutputFolder)>,
}

impl RunFolder {
    /// Checks, without writing, that `path` is free, or holds a run and `resume` is set.
    pub fn check(path: &Path, resume: bool) -> Result<()> {
        // A recipe alone is the user's own.
        let has = |name: &&str| path.join(name).exists();
        if has(&CONFIG) && [LOCK, LOG, CHECKPOINT].iter().any(has) {
            return if resume { Ok(()) } else { Err(Error::RunExists(path.into())) };
        }
        if is_vacant(path)? { Ok(()) } else { Err(Error::FolderInUse(path.into())) }
    }

    /// Takes the folder for `recipe`, which a run that is already there must have had too.
    pub fn claim(path: &Path, recipe: &Recipe, resume: bool) -> Result<Self> {
        // Also ahead of the lock, whose file makes any folder look like a run's.
        Self::check(path, resume)?;
        let lock = try_lock(path, LOCK)?.ok_or_else(|| Error::Locked(path.into()))?;
        Self::check(path, resume)?;
        let folder = Self { path: path.into(), _locks: Some((lock, OutputFolder::open(path)?)) };
        let config = path.join(CONFIG);
        if folder.checkpoint().exists() {
            // The checkpoint checks these itself, wherever the backbone's file lies now.
            let mut earlier = Recipe::recorded(&config)?;
            earlier.model.backbone = recipe.model.backbone.clone();
            earlier.model.normalisation = recipe.model.normalisation;
            // The start need not be named again, but no other may be.
            earlier.model.init.take_if(|_| recipe.model.init.is_none());
            folder.expect_same(&earlier.to_toml()?, &recipe.to_toml()?)?;
        } else if folder.model().exists() && !folder.ended_before_a_checkpoint() {
            return Err(folder.differs("its checkpoint is gone".into()));
        } else {
            // Nothing has been achieved here yet, so the settings are free to change.
            let text = recipe.to_toml()?;
            write_atomically(&config, |writer| writer.write_all(text.as_bytes()))?;
        }
        Ok(folder)
    }

    /// The folder for a rank that only reads it.
    pub fn of_another(path: &Path) -> Self {
        Self { path: path.into(), _locks: None }
    }

    fn ended_before_a_checkpoint(&self) -> bool {
        fs::read_to_string(self.path.join(LOG)).is_ok_and(|log| !log.contains(r#""checkpoint""#))
    }

    fn expect_same(&self, earlier: &str, now: &str) -> Result<()> {
        let only_in = |text: &str, other: &str| {
            let lines: Vec<&str> =
                text.lines().filter(|line| !other.lines().any(|same| same == *line)).collect();
            if lines.is_empty() {
                "no such setting".into()
            } else {
                format!("`{}`", lines.join("`, `"))
            }
        };
        if earlier == now {
            return Ok(());
        }
        Err(self.differs(format!(
            "it had {}, and this has {}",
            only_in(earlier, now),
            only_in(now, earlier)
        )))
    }

    pub fn differs(&self, difference: String) -> Error {
        Error::OtherRun { folder: self.path.clone(), difference }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn model(&self) -> PathBuf {
        self.path.join(MODEL_FILE)
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.path.join(CHECKPOINT)
    }
}
