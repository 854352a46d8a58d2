//! Each reader, on seeded mutations of a sound file. It may accept or refuse one, but never panic.
//! `PADCOD_FUZZ_ROUNDS` makes the search longer.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use padcod::candle_core::Device;
use padcod::studies::Grid;
use padcod::studies::multitask::{StudyFile, TaskList, Tasks};
use padcod::{Backbone, CodModel, Dataset, Photo, Predictor, Recipe};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{fixture, load, read};

const NUMBERS: [&str; 12] = [
    "0",
    "1",
    "2",
    "3",
    "7",
    "64",
    "-1",
    "4096",
    "1e39",
    "nan",
    "4294967296",
    "18446744073709551615",
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    let Some(last) = bytes.len().checked_sub(1) else { return };
    let at = rng.random_range(0..=last);
    let span = at..(at + rng.random_range(1..40)).min(bytes.len());
    match rng.random_range(0..10) {
        0 => bytes[at] = rng.random(),
        1 => bytes[at] ^= 1 << rng.random_range(0..8),
        2 => bytes[at] = *[0, 0x7f, 0xff, b'\n', b'"', b','].choose(rng).unwrap(),
        3 => drop(bytes.drain(span)),
        4 => drop(bytes.splice(at..at, bytes[span].repeat(rng.random_range(1..200)))),
        5 if rng.random_ratio(1, 4) => bytes.truncate(at),
        _ => {
            let Some(start) = (at..=last).find(|&index| bytes[index].is_ascii_digit()) else {
                return;
            };
            let end =
                (start..=last).find(|&index| !bytes[index].is_ascii_digit()).unwrap_or(last + 1);
            bytes.splice(start..end, NUMBERS.choose(rng).unwrap().bytes());
        }
    }
}

/// Gives `reader` files of this `name`, which `wrap` makes from `sound` and its mutations.
fn fuzz_inside(
    name: &str,
    sound: &[u8],
    wrap: impl Fn(&[u8]) -> Vec<u8>,
    reader: impl Fn(&Path) -> anyhow::Result<()>,
) {
    let rounds = std::env::var("PADCOD_FUZZ_ROUNDS").map_or(200, |text| text.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, wrap(sound)).unwrap();
    reader(&path).unwrap();

    let mut refused = 0;
    for round in 0..rounds {
        let (mut rng, mut bytes) = (ChaCha8Rng::seed_from_u64(round), sound.to_vec());
        (0..=round % 3).for_each(|_| mutate(&mut bytes, &mut rng));
        fs::write(&path, wrap(&bytes)).unwrap();
        let outcome = catch_unwind(AssertUnwindSafe(|| reader(&path).is_err()));
        refused += u64::from(outcome.unwrap_or_else(|_| panic!("{name}, round {round}")));
    }
    assert!(refused > 0, "{name}: nothing was refused");
}

fn fuzz(name: &str, sound: &[u8], reader: impl Fn(&Path) -> anyhow::Result<()>) {
    fuzz_inside(name, sound, <[u8]>::to_vec, reader);
}

/// Mutates a part of a safetensors file's header, and keeps the header's stated length true.
fn fuzz_header(name: &str, until: &str, reader: impl Fn(&Path) -> anyhow::Result<()>) {
    let file = read(&format!("format-1/{name}"));
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let end = header.windows(until.len()).position(|window| window == until.as_bytes());
    let (part, others) = header.split_at(end.unwrap_or(header.len()));
    let wrap = |part: &[u8]| {
        [&((part.len() + others.len()) as u64).to_le_bytes(), part, others, data].concat()
    };
    fuzz_inside(name, part, wrap, reader);
}

fn predict(model: CodModel) -> anyhow::Result<()> {
    // A large size is no fault, and would only take long.
    if model.config().size <= 64 {
        Predictor::new(model).predict(&Photo::try_from(padcod::image::RgbImage::new(8, 8))?)?;
    }
    Ok(())
}

fn as_backbone(path: &Path) -> anyhow::Result<()> {
    let builder = CodModel::builder().backbone(Backbone::File(path.into())).attention_heads(2);
    predict(builder.size(32).head_channels(4).adapter_channels(4, 12).build(&Device::Cpu)?)
}

#[test]
fn models_and_checkpoints() {
    for (name, until) in [
        ("model.safetensors", "\0"),
        ("model.safetensors", "dtype"),
        ("checkpoint.safetensors", "dtype"),
    ] {
        fuzz_header(name, until, |path| predict(load(path)?));
    }
}

#[test]
fn backbones() {
    fuzz_header("backbone.safetensors", "\0", as_backbone);
    for name in ["deit.pth", "beit.pth", "dinov3.pth", "uniperceiver.pth"] {
        // The pickle comes first. In a zip, the places of the members must stay as they are.
        let file = read(&format!("trunks/{name}"));
        let (pickle, rest) = file.split_at(8000);
        let in_place =
            |bytes: &[u8]| bytes.iter().chain(&[0; 8000]).take(8000).chain(rest).copied().collect();
        fuzz_inside(name, pickle, in_place, as_backbone);
        fuzz(name, &file, as_backbone);
    }
}

#[test]
fn recipes_grids_and_studies() {
    fuzz("config.toml", &read("format-1/config.toml"), |path| Ok(Recipe::load(path)?.validate()?));
    let grid = include_bytes!("../../crates/studies/grids/quick-recipes.toml");
    fuzz("grid.toml", grid, |path| {
        Ok(Grid::load(path)?.variants(&serde_json::json!({})).map(drop)?)
    });
    let study = include_bytes!("../../crates/studies/tasks/paper.toml");
    fuzz("study.toml", study, |path| Ok(StudyFile::load(path).map(drop)?));
}

#[test]
fn task_lists() {
    let data = Dataset::open(fixture("format-1/data")).unwrap();
    let list = "\u{feff}stem;task\r\nsynth_00000;Bird\r\n\"synth_00001\";bird\r\nsynth_00002.png;Fisch ä\r\nsynth_00003;unsure\r\n";
    fuzz("tasks.csv", list.as_bytes(), |path| {
        Ok(Tasks::by_lists(&data, &data, &[TaskList::new(path)]).map(drop)?)
    });
}
