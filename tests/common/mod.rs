//! A very small backbone and data set, so that whole runs take a moment and need no network.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use padcod::Synth;
use padcod::candle_core::safetensors;
use padcod::ops::Init;
use tempfile::TempDir;

/// A folder with `vit.safetensors` and 12 labelled photos in `data`.
pub struct Lab(TempDir);

impl Lab {
    pub fn new() -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        write_vit(&lab.path("vit.safetensors"), 0);
        Synth { count: 12, side: 48, seed: 0 }.write(lab.path("data")).unwrap();
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// Four blocks of 24 channels under timm's keys, classifier and all.
pub fn write_vit(path: &Path, seed: u64) {
    let mut shapes =
        vec![("pos_embed".to_owned(), vec![1, 10, 24]), ("cls_token".into(), vec![1, 1, 24])];
    let mut layer = |name: String, dims: &[usize]| {
        shapes.extend([
            (format!("{name}.weight"), dims.to_vec()),
            (format!("{name}.bias"), vec![dims[0]]),
        ]);
    };
    layer("patch_embed.proj".into(), &[24, 3, 16, 16]);
    layer("head".into(), &[5, 24]);
    let block: [(&str, &[usize]); 6] = [
        ("norm1", &[24]),
        ("attn.qkv", &[72, 24]),
        ("attn.proj", &[24, 24]),
        ("norm2", &[24]),
        ("mlp.fc1", &[48, 24]),
        ("mlp.fc2", &[24, 48]),
    ];
    for (index, (name, dims)) in (0..4).flat_map(|index| block.map(|part| (index, part))) {
        layer(format!("blocks.{index}.{name}"), dims);
    }
    let draw = |(key, dims): (String, Vec<usize>)| {
        (key.clone(), Init::Normal(0.1).draw(&dims, seed, &key).unwrap())
    };
    safetensors::save(&shapes.into_iter().map(draw).collect::<HashMap<_, _>>(), path).unwrap();
}
