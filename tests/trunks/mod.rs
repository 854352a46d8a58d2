//! Small models around the trunks in `tests/fixtures`.

use std::path::{Path, PathBuf};

use padcod::candle_core::DType;
use padcod::{Backbone, CodModel, Head, ModelBuilder};

/// `PADCOD_FIXTURES` is for test binaries that run away from their checkout.
pub fn fixture(name: &str) -> PathBuf {
    let built_in = || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    std::env::var_os("PADCOD_FIXTURES")
        .map_or_else(built_in, PathBuf::from)
        .join("trunks")
        .join(name)
}

pub fn around(trunk: &str) -> ModelBuilder {
    let builder = CodModel::builder().backbone(Backbone::File(fixture(trunk))).attention_heads(2);
    builder
        .size(32)
        .head(Head::UperNet)
        .head_channels(16)
        .injectors(true)
        .auxiliary(false)
        .dtype(DType::F32)
}
