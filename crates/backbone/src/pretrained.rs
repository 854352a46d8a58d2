//! Reading a pretrained trunk, whose shape is taken from its tensors.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use padcod_ops::{Context, Engine, Grid, ParamBuilder, TensorFile};
use serde::{Deserialize, Serialize};

use crate::attention::move_offsets;
use crate::family::OFFSET_TABLE;
use crate::locate::locate;
use crate::notes::{METADATA_KEY, Notes};
use crate::{Backbone, Error, Family, Normalisation, Result, Trunk, TrunkConfig, WeightSet, keys};

/// Which weights a trunk had, exactly enough to find them again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The named set or the file.
    pub backbone: Backbone,
    /// The local copy of a named set that was read, if any. It is tried ahead of the hub.
    pub copy: Option<PathBuf>,
    /// The hub's commit, if the weights came from there.
    pub revision: Option<String>,
    /// The BLAKE3 hash of the file.
    pub hash: String,
    /// Whether the file is a padcod model, which training may replace; so its trunk is stored again.
    pub is_model: bool,
}

impl Origin {
    /// Where the weights are best read from: a copy that is still there, or else their source.
    pub fn nearest(&self) -> Backbone {
        self.copy.clone().filter(|path| path.exists()).map_or(self.backbone.clone(), Backbone::File)
    }
}

/// A trunk's weights, checked and ready to load.
pub struct Pretrained {
    /// The shape that the tensors imply. Unless the file says, heads are 64 channels wide.
    pub config: TrunkConfig,
    /// That of the named set, or the file's own, or the usual one for such a file.
    pub normalisation: Normalisation,
    /// Where the weights came from.
    pub origin: Origin,
    /// The tensors, under the keys that [`Trunk`] declares.
    pub tensors: HashMap<String, Tensor>,
}

impl Pretrained {
    /// Reads a backbone, after fetching it if it is a named set that is not cached yet.
    pub fn load(backbone: &Backbone) -> Result<Self> {
        Self::read(backbone, None)
    }

    /// Reads the very weights that `origin` describes, from `copy` if that is given.
    pub fn reload(origin: &Origin, copy: Option<&Path>) -> Result<Self> {
        let backbone = copy.map_or(origin.nearest(), |path| Backbone::File(path.into()));
        if let (Backbone::File(path), None) = (&backbone, copy)
            && !path.exists()
        {
            return Err(Error::Moved(path.clone()));
        }
        Self::read(&backbone, Some(origin))
    }

    /// Resamples a BEiT's relative positions once, so that training changes those of `grid`.
    pub fn store_offsets_for(&mut self, grid: Grid) -> padcod_ops::Result<()> {
        let engine = Engine::new(&Device::Cpu, DType::F32)?;
        let (cx, stored) = (Context::inference(&engine), self.config.position_grid);
        for (_, table) in self.tensors.iter_mut().filter(|(key, _)| key.ends_with(OFFSET_TABLE)) {
            *table = engine.export(&move_offsets(&cx, &engine.import(table)?, stored, grid)?)?;
            self.config.position_grid = grid;
        }
        Ok(())
    }

    fn read(backbone: &Backbone, expected: Option<&Origin>) -> Result<Self> {
        let (path, revision) = locate(backbone, expected)?;
        let file = TensorFile::open(&path)?;
        let (hash, tensors) = rayon::join(
            || blake3::hash(file.bytes()).to_string(),
            || file.tensors(keys::common_key),
        );
        if let Some(origin) = expected.filter(|origin| origin.hash != hash) {
            let expected = format!("{} (BLAKE3 {})", origin.backbone, origin.hash);
            return Err(Error::OtherWeights { path, expected });
        }

        let misfit = |reason| Error::NotAVit { path: path.clone(), reason };
        let tensors = tensors?;
        let is_model = file.metadata(METADATA_KEY).is_some();
        if tensors.is_empty() && is_model {
            return Err(misfit(
                "it is a padcod model without its backbone; start from it with --init".into(),
            ));
        }
        let (family, tensors) =
            keys::translate(tensors).map_err(|error| misfit(error.to_string()))?;
        let (mut config, notes) =
            (TrunkConfig::infer(family, &tensors).map_err(misfit)?, Notes::of(&file)?);
        if let Some(variant) = notes.other_arithmetic() {
            return Err(misfit(format!("timm builds it with {variant}")));
        }
        config.heads = notes.heads().unwrap_or(config.heads);
        let vb = ParamBuilder::default();
        Trunk::new(&config, 0.0, &vb);
        file.expect(&tensors, &vb.declarations())?;

        let recognised = || WeightSet::ALL.iter().find(|set| set.hash == Some(&hash));
        let set = backbone.weight_set().or_else(recognised);
        let normalisation = (set.map(|set| set.normalisation).or_else(|| notes.normalisation()))
            .unwrap_or_else(|| usual_normalisation(&file, &config));
        let copy = (set.is_some() && revision.is_none()).then(|| path.clone());
        let backbone = match (set, &revision) {
            (Some(set), _) => set.backbone.clone(),
            (None, Some(_)) => backbone.clone(),
            (None, None) => Backbone::File(path),
        };
        Ok(Self {
            config,
            normalisation,
            origin: Origin { backbone, copy, revision, hash, is_model },
            tensors,
        })
    }
}

/// For a file that does not say: what ViT-Adapter feeds its models, if it is one of them, and
/// otherwise what most weights of its family and layout were trained with.
fn usual_normalisation(file: &TensorFile, config: &TrunkConfig) -> Normalisation {
    let has = |part: &str| file.keys().iter().any(|key| key.contains(part));
    let is_half = match config.family {
        // Of ViT-Adapter's trunks, only AugReg-B and -L have this grid.
        Family::Vit if has("backbone.spm.") => config.position_grid.rows == 24,
        Family::Vit => has("encoder.layer."),
        Family::Beit => !has("backbone.spm."),
        _ => false,
    };
    if is_half { Normalisation::Half } else { Normalisation::Imagenet }
}
