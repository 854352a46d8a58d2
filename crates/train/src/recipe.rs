//! Recipes: a model's options and a run's settings, by name or as a TOML file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use padcod_model::ModelOptions;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, TrainConfig};

const MAX_BYTES: u64 = 1_000_000;

/// All the choices of a run. In a file, a missing key has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// What is trained.
    pub model: ModelOptions,
    /// How.
    pub train: TrainConfig,
}

/// A recipe that comes with padcod.
#[derive(Debug, Serialize)]
pub struct NamedRecipe {
    /// Its name on the command line.
    pub name: &'static str,
    /// What it is for.
    pub description: &'static str,
    #[serde(skip)]
    text: &'static str,
}

impl Recipe {
    /// Every built-in recipe.
    pub const NAMED: &[NamedRecipe] = &[
        NamedRecipe {
            name: "default",
            description: "a small model for a few hundred photos",
            text: "",
        },
        NamedRecipe {
            name: "paper",
            description: "the paper's settings; its large model needs a GPU",
            text: include_str!("../recipes/paper.toml"),
        },
    ];

    /// The built-in recipe of this name, or else the TOML file at this path.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        let text = match Self::NAMED.iter().find(|named| path.as_os_str() == named.name) {
            Some(named) => Ok(named.text.into()),
            None => read_small(path),
        };
        let recipe = text.and_then(|text| toml::from_str(&text).map_err(explain));
        recipe.map_err(|reason| Error::Recipe { path: path.into(), reason })
    }

    /// The recipe as a file has it, with every key that has a value.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(|error| Error::Setting(error.to_string()))
    }
}

fn read_small(path: &Path) -> std::result::Result<String, String> {
    let names = Recipe::NAMED.iter().map(|named| named.name).collect::<Vec<_>>().join(" or ");
    let file = File::open(path)
        .map_err(|error| format!("{error}; give a TOML file, or the name {names}"))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("it is larger than the limit of 1 MB".into());
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as that".into())
}

/// Adds a hint to serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(error: toml::de::Error) -> String {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let Some(unknown) = quoted.next().filter(|_| error.message().starts_with("unknown ")) else {
        return error.to_string().trim_end().into();
    };
    let tables = serde_json::json!(Recipe::default());
    let home = ["model", "train"].into_iter().find(|table| tables[table].get(unknown).is_some());
    match (home, quoted.min_by_key(|known| strsim::levenshtein(unknown, known))) {
        (Some(table), _) => format!("{error}`{unknown}` belongs under [{table}]"),
        (None, Some(nearest)) => format!("{error}did you mean `{nearest}`?"),
        (None, None) => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use padcod_model::{Backbone, DropPath};

    use super::*;

    fn load(bytes: impl AsRef<[u8]>) -> Result<Recipe> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Recipe::load(&file)
    }

    #[test]
    fn the_paper_recipe_has_the_papers_numbers() {
        let Recipe { model, train } = Recipe::load("paper").unwrap();
        assert_eq!(
            (model.size, model.head_channels, model.drop_path),
            (512, 512, DropPath::Preset)
        );
        assert_eq!((train.lr, train.weight_decay, train.batch, train.epochs), (6e-5, 0.05, 2, 200));
        assert_eq!(
            (train.validation, train.augmentation),
            (0.0, padcod_data::Augmentation::flips_only())
        );
    }

    #[test]
    fn every_named_recipe_survives_being_written() {
        for named in Recipe::NAMED {
            let recipe = Recipe::load(named.name).unwrap();
            assert_eq!(load(recipe.to_toml().unwrap()).unwrap(), recipe);
        }
    }

    #[test]
    fn a_file_from_a_windows_editor_sets_only_its_own_keys() {
        let mut expected = Recipe::default();
        (expected.model.backbone, expected.model.drop_path) =
            (Backbone::DeitTiny, DropPath::Rate(0.0));
        expected.train.clip = 2.0;
        let text =
            "\u{feff}[model]\r\nbackbone = 'deit-tiny'\r\ndrop_path = 0\r\n[train]\r\nclip = 2\r\n";
        assert_eq!(load(text).unwrap(), expected);
    }

    #[test]
    fn a_faulty_file_is_refused_with_its_cause() {
        let cases = [
            ("[train]\nepoch = 3".to_owned(), "did you mean `epochs`?"),
            ("epochs = 3".into(), "belongs under [train]"),
            ("[trian]".into(), "did you mean `train`?"),
            ("[model]\nbackbone = 'deit-tin'".into(), "the nearest name is `deit-tiny`"),
            ("[train]\nlr = 'fast'".into(), "line 2"),
            ("#".repeat(1_000_001), "1 MB"),
        ];
        for (text, cause) in cases {
            let message = load(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
