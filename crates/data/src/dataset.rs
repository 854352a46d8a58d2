//! Data sets: lists of photos with their masks.

use std::fs::File;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::error::ensure_setting;
use crate::layout::{self, Kind, Layout};
use crate::pairing::Pairing;
use crate::{Error, Mask, MaskFile, MaskForm, ObjectChoice, Photo, Published, Result, Split};

/// The files of one photo and its mask.
#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    /// The photo's path within its folder, without the extension.
    pub stem: String,
    /// The photo.
    pub photo: PathBuf,
    /// The mask.
    pub mask: MaskFile,
    /// Which of several [joined](Dataset::join) sets it is from, counted from 0.
    pub part: usize,
}

/// What is notable about a usable pair, and what was `kept` of its photo.
pub(crate) struct Inspected<T> {
    pub form: MaskForm,
    pub is_empty: bool,
    pub is_resized: bool,
    pub kept: T,
}

impl Pair {
    /// A hash of the photo's file, by which its exact copies are known.
    pub fn photo_hash(&self) -> Result<[u8; 32]> {
        Ok(hash_file(&self.photo)?.into())
    }

    /// Decodes both files. A mask of another size but the same aspect is resized to the photo.
    pub fn load(&self) -> Result<(Photo, Mask)> {
        let (photo, mask) = self.load_as_stored()?;
        let mask = mask.fitted_to(photo.size());
        Ok((photo, mask))
    }

    /// Decodes both files, and leaves the mask at its own size.
    pub fn load_as_stored(&self) -> Result<(Photo, Mask)> {
        let (photo, mask) = (Photo::open(&self.photo)?, self.mask.open()?);
        self.ensure_same_frame(&photo, &mask).map(|()| (photo, mask))
    }

    fn ensure_same_frame(&self, photo: &Photo, mask: &Mask) -> Result<()> {
        if mask.size().has_aspect_of(photo.size()) {
            return Ok(());
        }
        Err(Error::AspectMismatch {
            photo: self.photo.clone(),
            photo_size: photo.size(),
            mask: self.mask.path.clone(),
            mask_size: mask.size(),
        })
    }

    /// What is notable about this pair, or all that is wrong with it.
    pub(crate) fn inspect<T>(
        &self,
        keep: impl Fn(&Photo) -> T,
    ) -> std::result::Result<Inspected<T>, Vec<Error>> {
        match (Photo::open(&self.photo), self.mask.open_with_form()) {
            (Ok(photo), Ok((mask, form))) => {
                self.ensure_same_frame(&photo, &mask).map_err(|error| vec![error])?;
                let is_empty = mask.pixels().iter().all(|&byte| byte == 0);
                Ok(Inspected {
                    form,
                    is_empty,
                    is_resized: mask.size() != photo.size(),
                    kept: keep(&photo),
                })
            }
            (photo, mask) => Err(photo.err().into_iter().chain(mask.err()).collect()),
        }
    }
}

/// What [`Dataset::verify`] noticed in a usable data set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    /// Masks that are all black: photos with no object.
    pub empty_masks: usize,
    /// Masks that are resized to their photo on loading.
    pub resized_masks: usize,
}

/// Photos paired with masks by stem. It holds paths; pixels are decoded when they are needed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dataset {
    pairs: Vec<Pair>,
    published: Vec<Published>,
    remarks: Vec<String>,
}

impl Dataset {
    /// Opens `images` beside `masks`, the layout of a published set, or LabelMe or COCO labels. A
    /// folder with several sets is an error that lists them.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_layout(path.as_ref(), &layout::choose(path.as_ref(), None)?)
    }

    /// As [`open`](Self::open), but of several sets it takes the one that is named as this split.
    pub fn open_split(path: impl AsRef<Path>, split: Split) -> Result<Self> {
        Self::of_layout(path.as_ref(), &layout::choose(path.as_ref(), Some(split))?)
    }

    /// As [`open_split`](Self::open_split), but several sets are opened as one, and each stem starts
    /// with its set's sub-folder: `birds/images/owl.jpg` is `birds/owl`.
    pub fn open_nested(path: impl AsRef<Path>, split: Split) -> Result<Self> {
        let (root, layouts) = (path.as_ref(), layout::of_split(path.as_ref(), Some(split))?);
        let open = |layout: &Layout| {
            let mut set = Self::of_layout(&layout.path, layout)?;
            if let Some(folder) = layout.sub_folder_of(root).filter(|_| layouts.len() > 1) {
                set.pairs
                    .iter_mut()
                    .for_each(|pair| pair.stem.insert_str(0, &format!("{folder}/")));
            }
            Ok(set)
        };
        Ok(Self::join(layouts.iter().map(open).collect::<Result<Vec<_>>>()?))
    }

    /// Pairs two folders of any name. A photo without a mask is an error; a mask without a photo
    /// is counted and left out.
    pub fn from_folders(photos: impl AsRef<Path>, masks: impl AsRef<Path>) -> Result<Self> {
        let (photos, masks) = (photos.as_ref(), masks.as_ref());
        let resolve = |folder: &Path| folder.canonicalize().map_err(Error::reading(folder));
        if resolve(photos)? == resolve(masks)? {
            return Err(Error::SameFolder(photos.to_owned()));
        }
        let kind = Kind::Apart { photos: photos.into(), masks: masks.into() };
        Self::of_layout(photos, &Layout { path: photos.into(), kind })
    }

    /// The set that was found on opening `given`.
    pub(crate) fn of_layout(given: &Path, layout: &Layout) -> Result<Self> {
        let Pairing { pairs, lone_pictures, lone_masks, left_out } = Pairing::of_set(layout)?;
        if !lone_pictures.is_empty() {
            let masks =
                if let Kind::Apart { masks, .. } = &layout.kind { masks } else { &layout.path };
            return Err(Error::MissingMasks { masks: masks.clone(), photos: lone_pictures });
        }
        let published = Published::among(
            &layout.path,
            &pairs.iter().map(|pair| &*pair.stem).collect::<Vec<_>>(),
        );
        let is_elsewhere = layout.path.canonicalize().ok() != given.canonicalize().ok();
        let chosen = is_elsewhere.then(|| format!("using {}", layout.path.display()));
        let lone = (!lone_masks.is_empty())
            .then(|| format!("{} masks have no photo and are left out", lone_masks.len()));
        let remarks = chosen.into_iter().chain(remarks(&published, left_out)).chain(lone).collect();
        let object = ObjectChoice::default().or_usual_for(&published);
        Ok(Self { pairs, published, remarks }.with_object(&object))
    }

    /// The pairs of several sets, one set after another.
    pub fn join(sets: impl IntoIterator<Item = Self>) -> Self {
        sets.into_iter().enumerate().fold(Self::default(), |mut joined, (part, set)| {
            joined.pairs.extend(set.pairs.into_iter().map(|pair| Pair { part, ..pair }));
            joined.published.extend(set.published);
            joined.remarks.extend(set.remarks);
            joined
        })
    }

    /// The same set, with these classes as the object. The default choice changes nothing.
    pub fn with_object(mut self, object: &ObjectChoice) -> Self {
        self.pairs
            .iter_mut()
            .filter(|_| !object.is_empty())
            .for_each(|pair| pair.mask.object = object.clone());
        self
    }

    /// The published sets in it, with their official counts.
    pub fn published(&self) -> &[Published] {
        &self.published
    }

    /// What a user should know of it: which split was taken, what was left out, and any count that is
    /// not the official one.
    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// The pairs; those of one folder are in stem order.
    pub fn pairs(&self) -> &[Pair] {
        &self.pairs
    }

    /// The number of pairs.
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Whether there are no pairs. An opened folder always has some.
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Decodes every pair, in parallel. The error lists every file that cannot be used.
    pub fn verify(&self) -> Result<Verified> {
        let outcomes: Vec<_> = self.pairs.par_iter().map(|pair| pair.inspect(|_| ())).collect();
        let (mut total, mut faults) = (Verified::default(), Vec::new());
        for outcome in outcomes {
            match outcome {
                Ok(pair) => {
                    total.empty_masks += usize::from(pair.is_empty);
                    total.resized_masks += usize::from(pair.is_resized);
                }
                Err(errors) => faults.extend(errors),
            }
        }
        if !faults.is_empty() {
            return Err(Error::BadFiles(faults));
        }
        self.pairs
            .iter()
            .take(1)
            .try_for_each(|pair| pair.mask.object.ensure_found(self.len() - total.empty_masks))?;
        Ok(total)
    }

    /// Splits into (training, validation) by ranking the stems with a seeded hash, so neither the
    /// order of the pairs nor their location matters, and equal stems stay together.
    ///
    /// A share above 0 holds out at least one pair, but training always keeps one.
    pub fn split(&self, validation_share: f64, seed: u64) -> Result<(Self, Self)> {
        let is_valid = (0.0..1.0).contains(&validation_share);
        ensure_setting(
            is_valid,
            "the validation share",
            validation_share,
            "0 or more, and below 1",
        )?;
        let rank = |pair: &Pair| {
            *blake3::hash(&[&seed.to_le_bytes(), pair.stem.as_bytes()].concat()).as_bytes()
        };
        let mut ranks: Vec<_> = self.pairs.iter().map(rank).collect();
        ranks.sort_unstable();

        let first_kept = ranks.get(Self::held_out_of(self.len(), validation_share));
        let (training, validation): (Vec<_>, Vec<_>) =
            self.pairs.iter().cloned().partition(|pair| Some(&rank(pair)) >= first_kept);
        Ok((Self::from_iter(training), Self::from_iter(validation)))
    }

    /// How many of so many pairs a [split](Self::split) holds out, if their stems differ.
    pub fn held_out_of(pairs: usize, validation_share: f64) -> usize {
        let wanted = (validation_share * pairs as f64).round() as usize;
        wanted.max(usize::from(validation_share > 0.0)).min(pairs.saturating_sub(1))
    }

    /// A hash, in hex, of the stems and the files' bytes in order. It changes with anything that
    /// would change training, and not with where the folder lies.
    pub fn fingerprint(&self) -> Result<String> {
        let hash_pair = |pair: &Pair| {
            let stem = blake3::hash(format!("{}/{}", pair.part, pair.stem).as_bytes());
            Ok([stem, hash_file(&pair.photo)?, pair.mask.hash()?])
        };
        let hashes: Vec<_> = self.pairs.par_iter().map(hash_pair).collect::<Result<_>>()?;
        let mut hasher = blake3::Hasher::new();
        for hash in hashes.as_flattened() {
            hasher.update(hash.as_bytes());
        }
        Ok(hasher.finalize().to_string())
    }
}

impl FromIterator<Pair> for Dataset {
    fn from_iter<I: IntoIterator<Item = Pair>>(pairs: I) -> Self {
        Self { pairs: pairs.into_iter().collect(), ..Self::default() }
    }
}

pub(crate) fn remarks(published: &[Published], left_out: usize) -> Vec<String> {
    let counts = published.iter().filter(|set| !set.is_whole()).map(Published::to_string);
    let left_out =
        (left_out > 0).then(|| format!("{left_out} other files there are not part of the set"));
    counts.chain(left_out).collect()
}

/// The BLAKE3 hash of a file's content.
pub(crate) fn hash_file(path: &Path) -> Result<blake3::Hash> {
    File::open(path)
        .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()))
        .map_err(Error::reading(path))
}
