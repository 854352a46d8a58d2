//! The photos to predict on, and the names of their outputs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::listing::{Picture, has_unreadable_extension, index_by, pictures_in};
use crate::{Error, Result};

/// A photo that [`find_photos`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PhotoFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its path within the folder that was given, without the extension.
    pub stem: PathBuf,
}

impl PhotoFile {
    /// Fails if its name shows that it cannot be read, as a camera's raw file does.
    pub fn check_format(&self) -> Result<()> {
        if has_unreadable_extension(&self.path) {
            return Err(Error::UnsupportedFormat(self.path.clone()));
        }
        Ok(())
    }

    /// `folder/<stem>.png`. Dots within the stem are kept.
    pub fn output_in(&self, folder: impl AsRef<Path>) -> PathBuf {
        folder.as_ref().join(&self.stem).with_added_extension("png")
    }
}

/// Lists the given files, and the pictures in the given folders and their sub-folders, if
/// `is_photo` accepts them.
///
/// Two photos with one stem would share an output, which is an error. Formats that cannot be
/// read, such as HEIC, are listed too: [`Photo::open`](crate::Photo::open) then names them.
pub fn find_photos(
    inputs: impl IntoIterator<Item: AsRef<Path>>,
    is_photo: impl Fn(&Path) -> bool,
) -> Result<Vec<PhotoFile>> {
    let mut pictures = Vec::new();
    for input in inputs {
        let input = input.as_ref();
        if fs::metadata(input).map_err(Error::reading(input))?.is_dir() {
            pictures.extend(pictures_in(input)?);
        } else {
            let stem = input.file_stem().unwrap_or_default().into();
            pictures.push(Picture { path: input.to_owned(), stem });
        }
    }
    pictures.retain(|picture| is_photo(&picture.path));
    // A raw file has no output, so it does not collide with the JPEG that a camera saves beside it.
    let readable = pictures.iter().filter(|picture| !has_unreadable_extension(&picture.path));
    index_by(readable, Picture::key)?;
    Ok(pictures.into_iter().map(|Picture { path, stem }| PhotoFile { path, stem }).collect())
}
