//! A generated camouflage set, for examples and tests that need no download.

mod scene;

use std::path::Path;

use rayon::prelude::*;

use crate::error::ensure_setting;
use crate::listing::is_junk;
use crate::random::{Purpose, generator};
use crate::{Dataset, Error, Photo, Result, Size, save_map};

use scene::Scene;

/// Textured shapes on backgrounds of nearly the same texture.
///
/// A picture depends on the seed and its number only, so a larger count extends a smaller one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Synth {
    /// How many pairs.
    pub count: usize,
    /// The side of each square picture, in pixels.
    pub side: usize,
    /// Decides the pictures.
    pub seed: u64,
}

impl Synth {
    /// Writes the set to `images` and `masks` in `folder`, and opens it. If either already holds
    /// anything, that is an error and nothing is written.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<Dataset> {
        Size::square(self.side).ensure_within_limits(None)?;
        ensure_setting(self.count > 0, "the count", self.count, "at least 1")?;
        let [photos, masks] = ["images", "masks"].map(|name| folder.as_ref().join(name));
        for folder in [&photos, &masks] {
            let mut entries = folder.read_dir().into_iter().flatten().flatten();
            if let Some(entry) = entries.find(|entry| !is_junk(&entry.file_name())) {
                return Err(Error::AlreadyExists(entry.path()));
            }
        }

        (0..self.count).into_par_iter().try_for_each(|index| {
            let scene = Scene::random(&mut generator(self.seed, Purpose::Synth { index }));
            let (photo, mask) = scene.render(self.side);
            let name = format!("synth_{index:05}.png");
            Photo::try_from(photo)?.save(photos.join(&name))?;
            save_map(masks.join(&name), mask.view())
        })?;
        Dataset::from_folders(photos, masks)
    }
}
