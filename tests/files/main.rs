//! Files that were stored by an earlier release, or have been damaged.

mod damaged;
mod formats;

use std::fs;
use std::path::{Path, PathBuf};

use padcod::candle_core::{DType, Device};
use padcod::{CodModel, LoadOptions};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn read(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// Opens a model on the backbone of the stored run.
fn load(path: &Path) -> padcod::model::Result<CodModel> {
    let backbone = Some(fixture("format-1/backbone.safetensors"));
    CodModel::load_with(
        path,
        &Device::Cpu,
        &LoadOptions { backbone, dtype: Some(DType::F32), head: None },
    )
}
