//! Reading a pretrained trunk, whose shape is taken from its tensors.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use padcod_ops::{ParamBuilder, TensorFile};
use serde::{Deserialize, Serialize};

use crate::{Backbone, Error, Normalisation, Result, Trunk, TrunkConfig, WeightSet, hub};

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
}

/// A trunk's weights, checked and ready to load.
pub struct Pretrained {
    /// The shape that the tensors imply. Heads are taken to be 64 channels wide.
    pub config: TrunkConfig,
    /// That of the named set; ImageNet's for a file that is not recognised as one.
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
        let copy = copy.or(origin.copy.as_deref().filter(|path| path.exists()));
        let backbone = copy.map_or(origin.backbone.clone(), |path| Backbone::File(path.into()));
        if let (Backbone::File(path), None) = (&backbone, copy)
            && !path.exists()
        {
            return Err(Error::Moved(path.clone()));
        }
        Self::read(&backbone, Some(origin))
    }

    fn read(backbone: &Backbone, expected: Option<&Origin>) -> Result<Self> {
        let (path, revision) = match backbone.source() {
            Ok(set) => {
                let path = hub::fetch(
                    set.repository,
                    expected.and_then(|origin| origin.revision.as_deref()),
                )?;
                // The cache keeps each file in a folder that is named after its commit.
                let commit = path
                    .parent()
                    .and_then(Path::file_name)
                    .map(|name| name.to_string_lossy().into());
                (path, commit)
            }
            Err(path) => (std::path::absolute(path).unwrap_or_else(|_| PathBuf::from(path)), None),
        };
        let file = TensorFile::open(&path)?;
        let hash = blake3::hash(file.bytes()).to_string();
        if let Some(origin) = expected.filter(|origin| origin.hash != hash) {
            let expected = format!("{} (BLAKE3 {})", origin.backbone, origin.hash);
            return Err(Error::OtherWeights { path, expected });
        }

        let tensors = file.tensors(trunk_key)?;
        let config = infer_config(&tensors)
            .map_err(|reason| Error::NotAVit { path: path.clone(), reason })?;
        let vb = ParamBuilder::default();
        Trunk::new(&config, 0.0, &vb);
        file.expect(&tensors, &vb.declarations())?;

        let recognised = || WeightSet::ALL.iter().find(|set| set.hash == Some(&hash));
        let set = backbone.source().ok().or_else(recognised);
        let normalisation = set.map_or(Normalisation::Imagenet, |set| set.normalisation);
        let copy = (set.is_some() && revision.is_none()).then(|| path.clone());
        let backbone = set.map_or(Backbone::File(path), WeightSet::backbone);
        Ok(Self {
            config,
            normalisation,
            origin: Origin { backbone, copy, revision, hash },
            tensors,
        })
    }
}

/// timm's key as ours. The classifier, the final norm and the class token are not part of a trunk.
fn trunk_key(key: &str) -> Option<String> {
    let is_unused =
        matches!(key.split('.').next(), Some("head" | "norm" | "fc_norm" | "cls_token"));
    (!is_unused).then(|| key.replace("ls1.gamma", "gamma1").replace("ls2.gamma", "gamma2"))
}

fn infer_config(tensors: &HashMap<String, Tensor>) -> std::result::Result<TrunkConfig, String> {
    let dims = |key: &str| tensors.get(key).map(Tensor::dims).ok_or(format!("it has no `{key}`"));
    let (&[1, positions @ (2..), width], &[hidden, _]) =
        (dims("pos_embed")?, dims("blocks.0.mlp.fc1.weight")?)
    else {
        return Err("its position table or its first MLP has the wrong axes".into());
    };
    let has_block = |block: &usize| tensors.contains_key(&format!("blocks.{block}.norm1.weight"));
    Ok(TrunkConfig {
        width,
        depth: (0..).take_while(has_block).count(),
        heads: (width / 64).max(1),
        hidden,
        position_grid: (positions - 1).isqrt(),
        layer_scale: tensors.contains_key("blocks.0.gamma1"),
        norm_eps: 1e-6,
    })
}
