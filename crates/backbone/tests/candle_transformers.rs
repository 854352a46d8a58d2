//! Our blocks against candle-transformers' ViT encoder, on the same weights and tokens.

use std::collections::HashMap;

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Activation, VarBuilder};
use candle_transformers::models::vit;
use padcod_backbone::{Family, Trunk, TrunkConfig};
use padcod_ops::{Context, Engine, Init, ParamBuilder};

/// One of our tensors under transformers' keys.
fn rename(key: &str, tensor: &Tensor) -> Vec<(String, Tensor)> {
    let names = [
        ("blocks", "layer"),
        ("norm1", "layernorm_before"),
        ("norm2", "layernorm_after"),
        ("attn.proj", "attention.output.dense"),
        ("mlp.fc1", "intermediate.dense"),
        ("mlp.fc2", "output.dense"),
    ];
    let key = names.iter().fold(key.to_owned(), |key, (ours, theirs)| key.replace(ours, theirs));
    if !key.contains("attn.qkv") {
        return vec![(key, tensor.clone())];
    }
    let keys = ["query", "key", "value"]
        .map(|part| key.replace("attn.qkv", &format!("attention.attention.{part}")));
    keys.into_iter().zip(tensor.chunk(3, 0).unwrap()).collect()
}

/// The largest difference, as a share of the largest value.
fn difference(config: &TrunkConfig, weights: HashMap<String, Tensor>) -> f32 {
    let theirs = vit::Config {
        hidden_size: config.width,
        num_hidden_layers: config.depth,
        num_attention_heads: config.heads,
        intermediate_size: config.hidden,
        hidden_act: Activation::Gelu,
        layer_norm_eps: config.family.norm_eps().into(),
        ..vit::Config::vit_base_patch16_224()
    };
    let renamed = weights.iter().flat_map(|(key, tensor)| rename(key, tensor)).collect();
    let encoder =
        vit::Encoder::new(&theirs, VarBuilder::from_tensors(renamed, DType::F32, &Device::Cpu))
            .unwrap();
    let tokens = Init::Normal(1.0).draw(&[2, 35, config.width], 0, "tokens").unwrap();
    let expected = encoder.forward(&tokens).unwrap();

    let (engine, vb) =
        (Engine::new(&Device::Cpu, DType::F32).unwrap(), ParamBuilder::default().frozen(true));
    let trunk = Trunk::new(config, 0.0, &vb);
    vb.finish(&engine, weights, 0).unwrap();
    let cx = Context::inference(&engine);
    let image = Tensor::zeros((2, 5 * 16, 7 * 16, 3), DType::F32, &Device::Cpu).unwrap();
    let mut input = trunk.embed(&cx, &engine.import(&image).unwrap()).unwrap();
    input.patches = engine.import(&tokens).unwrap();
    let found = trunk.run_blocks(&cx, 0..config.depth, input);
    let largest =
        |tensor: Tensor| tensor.abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
    largest((engine.export(&found.unwrap().patches).unwrap() - &expected).unwrap())
        / largest(expected)
}

#[test]
fn the_blocks_agree_on_random_weights() {
    let config = TrunkConfig {
        heads: 3,
        hidden: 80,
        layer_scale: false,
        ..TrunkConfig::of(Family::Vit, 48, 3)
    };
    let vb = ParamBuilder::default();
    Trunk::new(&config, 0.0, &vb);
    let draw = |entry: padcod_ops::Declaration| {
        let init = if entry.dims.len() == 1 { Init::Uniform(-1.0, 1.0) } else { Init::Normal(0.2) };
        (entry.name.clone(), init.draw(&entry.dims, 0, &entry.name).unwrap())
    };
    assert!(difference(&config, vb.declarations().into_iter().map(draw).collect()) < 1e-5);
}

#[test]
#[ignore = "needs the hub"]
fn the_blocks_agree_on_deit_weights() {
    let pretrained =
        padcod_backbone::Pretrained::load(&padcod_backbone::Backbone::DeitTiny).unwrap();
    assert!(difference(&pretrained.config, pretrained.tensors) < 1e-5);
}
