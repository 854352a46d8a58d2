//! Reading small TOML files, with hints for the keys that they get wrong.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::Recipe;

const MAX_BYTES: u64 = 1_000_000;

/// A settings file of at most 1 MB, or the reason why it cannot be used.
pub fn read_settings<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    parse_settings(&read_small(path)?)
}

pub(crate) fn read_small(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_BYTES {
        return Err("it is larger than the limit of 1 MB".into());
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as that".into())
}

/// Settings in TOML, or the reason why they cannot be used.
pub fn parse_settings<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(explain)
}

/// Adds a hint to serde's "unknown field `a`, expected one of `b`, `c`".
pub(crate) fn explain(error: toml::de::Error) -> String {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let Some(unknown) = quoted.next().filter(|_| error.message().starts_with("unknown ")) else {
        return error.to_string().trim_end().into();
    };
    match (
        Recipe::table_of(unknown),
        quoted.min_by_key(|known| strsim::levenshtein(unknown, known)),
    ) {
        (Some(table), _) => format!("{error}`{unknown}` belongs under [{table}]"),
        (None, Some(nearest)) => format!("{error}did you mean `{nearest}`?"),
        (None, None) => error.to_string(),
    }
}
