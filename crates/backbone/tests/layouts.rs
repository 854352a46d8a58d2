//! Each published layout of a weight file, against the tokens that PyTorch computes from it. The
//! files come from `python -m torch_peer.fixtures`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor, safetensors};
use padcod_backbone::{Backbone, Family, Normalisation, Pretrained, Trunk, TrunkConfig, WeightSet};
use padcod_ops::testing::engines;
use padcod_ops::{Context, Engine, ParamBuilder};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)
}

fn tensors(path: PathBuf) -> HashMap<String, Tensor> {
    safetensors::load(path, &Device::Cpu).unwrap()
}

fn open(path: PathBuf) -> padcod_backbone::Result<Pretrained> {
    Pretrained::load(&Backbone::File(path))
}

/// The patch tokens after the last block, for an NCHW input.
fn tokens(
    config: &TrunkConfig,
    pretrained: &Pretrained,
    input: &Tensor,
    engine: &Engine,
) -> Tensor {
    let vb = ParamBuilder::default().frozen(true);
    let trunk = Trunk::new(config, 0.0, &vb);
    vb.finish(engine, pretrained.tensors.clone(), 0).unwrap();
    let image = engine.import(&input.permute((0, 2, 3, 1)).unwrap().contiguous().unwrap()).unwrap();
    let cx = Context::inference(engine);
    // Leading tokens have to last from one stage to the next.
    let first = if config.window > 0 { config.depth } else { 1 };
    let tokens = trunk.run_blocks(&cx, 0..first, trunk.embed(&cx, &image).unwrap()).unwrap();
    let tokens = trunk.run_blocks(&cx, first..config.depth, tokens).unwrap();
    engine.export(&tokens.patches).unwrap().to_device(&Device::Cpu).unwrap()
}

fn distance(expected: &Tensor, found: &Tensor) -> f32 {
    let differences = (expected - found).unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap();
    differences.into_iter().map(f32::abs).max_by(f32::total_cmp).unwrap()
}

fn exact_engines() -> impl Iterator<Item = Engine> {
    engines().into_iter().filter(|engine| engine.dtype() == DType::F32)
}

#[test]
fn every_layout_gives_pytorchs_tokens() {
    use Family::*;
    use Normalisation::{Half, Imagenet};
    let layouts = [
        ("timm-vit.safetensors", Vit, Imagenet),
        ("timm-deit3.safetensors", Vit, Imagenet),
        ("transformers-vit.safetensors", Vit, Half),
        ("deit.pth", Vit, Imagenet),
        ("vit-adapter.pth", Vit, Imagenet),
        ("timm-beit.safetensors", Beit, Half),
        ("transformers-beit.safetensors", Beit, Half),
        ("transformers-beit-shared.safetensors", Beit, Half),
        ("beit.pth", Beit, Half),
        ("uniperceiver.pth", UniPerceiver, Imagenet),
        ("uniperceiver-converted.pth", UniPerceiver, Imagenet),
        ("timm-dinov2.safetensors", Dinov2, Imagenet),
        ("timm-dinov2-reg.safetensors", Dinov2, Imagenet),
        ("transformers-dinov2.safetensors", Dinov2, Imagenet),
        ("transformers-dinov2-reg.safetensors", Dinov2, Imagenet),
        ("dinov2.pth", Dinov2, Imagenet),
        ("timm-dinov3.safetensors", Dinov3, Imagenet),
        ("timm-dinov3-qkvb.safetensors", Dinov3, Imagenet),
        ("transformers-dinov3.safetensors", Dinov3, Imagenet),
        ("dinov3.pth", Dinov3, Imagenet),
    ];
    let expected = tensors(fixture("trunks/expected.safetensors"));
    for (name, family, normalisation) in layouts {
        let pretrained = open(fixture("trunks").join(name)).unwrap();
        assert_eq!(
            (pretrained.config.family, pretrained.normalisation),
            (family, normalisation),
            "{name}"
        );
        let config = TrunkConfig { heads: 2, ..pretrained.config.clone() };
        for engine in exact_engines() {
            let distance = distance(
                &expected[name],
                &tokens(&config, &pretrained, &expected["input"], &engine),
            );
            assert!(distance < 1e-4, "{name} is off by {distance} on the {engine}");
        }
    }
}

#[test]
fn windows_are_padded_as_vit_adapter_pads_them() {
    let input = &tensors(fixture("trunks/expected.safetensors"))["input"];
    let expected = tensors(fixture("windows.safetensors"));
    for name in ["timm-vit.safetensors", "uniperceiver-converted.pth"] {
        let pretrained = open(fixture("trunks").join(name)).unwrap();
        let config = TrunkConfig { heads: 2, window: 4, ..pretrained.config.clone() };
        for engine in exact_engines() {
            assert!(
                distance(&expected[name], &tokens(&config, &pretrained, input, &engine)) < 1e-4,
                "{name}"
            );
        }
    }
}

#[test]
fn one_window_over_the_whole_grid_changes_nothing_and_smaller_ones_do() {
    let input = tensors(fixture("trunks/expected.safetensors"))["input"].narrow(3, 0, 64).unwrap();
    let input = Tensor::cat(&[&input, &input.neg().unwrap()], 0).unwrap();
    for name in ["timm-dinov2-reg.safetensors", "timm-dinov3.safetensors"] {
        let pretrained = open(fixture("trunks").join(name)).unwrap();
        for engine in exact_engines() {
            let run = |window, input: &Tensor| {
                tokens(
                    &TrunkConfig { heads: 2, window, ..pretrained.config.clone() },
                    &pretrained,
                    input,
                    &engine,
                )
            };
            let [global, whole, small] = [0, 4, 3].map(|window| run(window, &input));
            assert!(distance(&global, &whole) < 1e-5 && distance(&global, &small) > 1e-2, "{name}");
            let alone = run(3, &input.narrow(0, 1, 1).unwrap());
            assert!(distance(&small.narrow(0, 1, 1).unwrap(), &alone) < 1e-5, "{name}");
        }
    }
}

#[test]
fn a_folder_from_the_hub_says_its_heads_and_normalisation() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["model.safetensors", "other.safetensors"] {
        fs::copy(fixture("trunks/transformers-vit.safetensors"), folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join("config.json"), r#"{"num_attention_heads": 2}"#).unwrap();
    let numbers = r#"{"image_mean": [0.1, 0.2, 0.3], "image_std": [1, 1, 2]}"#;
    fs::write(folder.path().join("preprocessor_config.json"), numbers).unwrap();
    let read = |name| {
        open(folder.path().join(name)).map(|all| (all.config.heads, all.normalisation)).unwrap()
    };
    assert_eq!(
        read("model.safetensors"),
        (2, Normalisation::new([0.1, 0.2, 0.3], [1.0, 1.0, 2.0]))
    );
    assert_eq!(read("other.safetensors"), (1, Normalisation::Half));

    fs::write(folder.path().join("config.json"), r#"{"num_attention_heads": 2,}"#).unwrap();
    let message = open(folder.path().join("model.safetensors")).err().unwrap().to_string();
    assert!(message.contains("config.json: trailing comma"), "{message}");

    fs::write(folder.path().join("config.json"), r#"{"architecture": "vit_base_patch16_rpn_224"}"#)
        .unwrap();
    let message = open(folder.path().join("model.safetensors")).err().unwrap().to_string();
    assert!(message.contains("norms after the branches"), "{message}");
}

#[test]
fn missing_unused_and_misshapen_tensors_are_all_listed() {
    let mut weights = tensors(fixture("trunks/timm-beit.safetensors"));
    let bias = weights.remove("blocks.1.attn.q_bias").unwrap();
    weights.insert("blocks.1.attn.v_bias".into(), bias.narrow(0, 0, 3).unwrap());
    weights.insert("dist_token".into(), bias);
    let file = tempfile::NamedTempFile::new().unwrap();
    safetensors::save(&weights, &file).unwrap();
    let message = open(file.path().into()).err().unwrap().to_string();
    for fault in
        ["blocks.1.attn.q_bias is missing", "v_bias is [3], not [16]", "dist_token has no place"]
    {
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn a_damaged_pytorch_file_never_panics_and_a_short_one_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for name in ["deit.pth", "beit.pth"] {
        let bytes = fs::read(fixture("trunks").join(name)).unwrap();
        for length in [4, 20, 500, bytes.len() / 2] {
            fs::write(&file, &bytes[..length]).unwrap();
            let message = open(file.path().into()).err().unwrap().to_string();
            assert!(message.contains("download or copy it again"), "{message}");
        }
        for at in (0..3000).step_by(7) {
            let mut changed = bytes.clone();
            changed[at] ^= 1 << (at % 3);
            fs::write(&file, changed).unwrap();
            drop(open(file.path().into()));
        }
    }
}

#[test]
fn names_survive_being_written_and_uni_perceiver_says_where_to_get_it() {
    for text in WeightSet::ALL.iter().map(|set| set.name).chain(["timm/any.tag", "a/b.pth"]) {
        assert_eq!(text.parse::<Backbone>().unwrap().to_string(), text);
    }
    assert_eq!(
        "timm/deit_tiny_patch16_224.fb_in1k".parse::<Backbone>().unwrap(),
        Backbone::DeitTiny
    );
    let message = Pretrained::load(&Backbone::UniPerceiverLarge).err().unwrap().to_string();
    assert!(message.contains("download https://github.com/czczup/"), "{message}");
}

/// Each file comes from `python -m torch_peer.dino_tokens --backbone timm/NAME`.
#[test]
#[ignore = "needs the hub, and timm's tokens in the folder PADCOD_DINO_TOKENS"]
fn real_dinov2_weights_give_timms_tokens() {
    let folder = PathBuf::from(std::env::var_os("PADCOD_DINO_TOKENS").unwrap());
    for backbone in [Backbone::Dinov2Small, Backbone::Dinov2SmallReg] {
        let expected = tensors(folder.join(format!("{backbone}.safetensors")));
        let (pretrained, engine) = (Pretrained::load(&backbone).unwrap(), &engines()[0]);
        for size in 0..2 {
            let found =
                tokens(&pretrained.config, &pretrained, &expected[&format!("input{size}")], engine);
            let expected = &expected[&format!("tokens{size}")];
            let (distance, largest) =
                (distance(expected, &found), distance(expected, &found.zeros_like().unwrap()));
            println!(
                "{backbone}, {:?}: off by {distance:e}, on values up to {largest}",
                found.dims()
            );
            assert!(distance < 1e-4 * largest);
        }
    }
}
