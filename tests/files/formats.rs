//! `fixtures/format-1` is a run of four steps, as padcod 0.1.0 left it after two and at its end. Its
//! files must never be written again.

use std::fs;

use padcod::candle_core::{Device, Tensor, safetensors};
use padcod::ops::Role;
use padcod::{CodModel, Dataset, Photo, Predictor, Recipe, Trainer};

use crate::{fixture, load};

#[test]
fn a_model_of_format_1_opens_whole_and_gives_the_mask_that_it_gave() {
    let path = fixture("format-1/model.safetensors");
    let (model, stored) = (load(&path).unwrap(), safetensors::load(&path, &Device::Cpu).unwrap());
    let loaded = model.parameters().tensors(&[Role::Trainable, Role::Statistic]).unwrap();
    assert_eq!(loaded.len(), stored.len());
    for (key, tensor) in loaded {
        assert_eq!(distance(&tensor, &stored[&key]), 0.0, "{key}");
    }

    let photo = Photo::open(fixture("format-1/data/images/synth_00000.png")).unwrap();
    let mask = Predictor::new(model).predict(&photo).unwrap();
    let expected = padcod::data::open_map(fixture("format-1/mask.png")).unwrap();
    assert!(mask.pixels().iter().zip(&expected).all(|(now, then)| now.abs_diff(*then) <= 1));
}

#[test]
fn a_checkpoint_of_format_1_goes_on_to_where_it_went() {
    let run = tempfile::tempdir().unwrap();
    for file in ["config.toml", "checkpoint.safetensors"] {
        fs::copy(fixture("format-1").join(file), run.path().join(file)).unwrap();
    }
    let open = |file: &str| load(&fixture("format-1").join(file)).unwrap();
    let config = Recipe::of_run(&run).unwrap().unwrap().train;
    let data = Dataset::open(fixture("format-1/data")).unwrap();
    let trained = Trainer::new(open("checkpoint.safetensors"), config).resume(&data, &run).unwrap();
    assert_eq!((trained.start_step, trained.steps), (2, 4));

    // Another CPU rounds otherwise. Without the optimiser's moments, the miss would be most of the way.
    let end = open("model.safetensors");
    let to_end = |model: &CodModel| distance(model.parameters().flat(), end.parameters().flat());
    let (way, miss) = (to_end(&open("checkpoint.safetensors")), to_end(&trained.model));
    assert!(miss < 0.05 * way, "{miss} of {way}");
}

fn distance(first: &Tensor, second: &Tensor) -> f32 {
    (first - second).and_then(|difference| difference.abs()?.sum_all()?.to_scalar()).unwrap()
}
