//! From files to pixel arrays: photos, masks, data sets, and a loader that feeds training.
//!
//! ```
//! use padcod_data::{Dataset, Loader, LoaderConfig, Synth};
//!
//! # let folder = tempfile::tempdir()?;
//! Synth { count: 10, side: 64, seed: 0 }.write(&folder)?;
//! let (train, validation) = Dataset::open(&folder)?.split(0.2, 0)?;
//! assert_eq!((train.len(), validation.len()), (8, 2));
//!
//! let mut loader = Loader::new(&train, LoaderConfig::new(32, 4))?;
//! assert_eq!(loader.next_batch()?.photos.dim(), (4, 32, 32, 3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod audit;
mod augment;
mod claim;
mod codec;
mod crops;
mod dataset;
mod duplicates;
mod error;
mod inputs;
mod labels;
mod layout;
mod listing;
mod loader;
mod map;
mod mask;
mod mask_file;
mod output_folder;
mod pairing;
mod photo;
mod published;
mod random;
mod resize;
mod sampling;
mod shading;
mod shard;
mod size;
mod synth;
mod test_set;

pub use atomic::write_atomically;
pub use audit::{Audit, Duplicate, SetAudit};
pub use augment::Augmentation;
pub use claim::{is_vacant, try_lock};
pub use crops::{Crop, Crops};
pub use dataset::{Dataset, Pair, Verified};
pub use error::{Error, Result, first_of};
pub use inputs::{PhotoFile, find_photos};
pub use layout::Split;
pub use loader::{Batch, Growth, Loader, LoaderConfig};
pub use map::{is_above, open_map, save_map};
pub use mask::Mask;
pub use mask_file::{MaskFile, MaskForm, ObjectChoice};
pub use output_folder::OutputFolder;
pub use photo::Photo;
pub use published::{Published, cod10k_classes};
pub use resize::{resize_grey, resize_map};
pub use sampling::Sampling;
pub use shard::Shard;
pub use size::{MAX_PIXELS, Size};
pub use synth::Synth;
pub use test_set::{PredictionFile, TestSet};
