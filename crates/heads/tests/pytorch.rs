//! Each head against a plain PyTorch version of it, on files from `python -m torch_peer.fixtures`.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use padcod_heads::{Features, Head, HeadConfig};
use padcod_ops::testing::engines;
use padcod_ops::{
    AdamW, Context, Engine, Group, Init, ParamBuilder, Role, Value, concat, multiply,
};

type Tensors = HashMap<String, Tensor>;

fn fixture(name: &str) -> Tensors {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/heads");
    candle_core::safetensors::load(folder.join(format!("{name}.safetensors")), &Device::Cpu)
        .unwrap()
}

fn assert_close(expected: &Tensors, key: &str, found: &Tensor) {
    let found = found.to_device(&Device::Cpu).unwrap().flatten_all().unwrap();
    let differences =
        (expected[key].flatten_all().unwrap() - found).unwrap().to_vec1::<f32>().unwrap();
    let distance = differences.into_iter().map(f32::abs).max_by(f32::total_cmp).unwrap();
    assert!(distance <= 1e-4, "{key} is off by {distance}");
}

/// Checks the part of the head under `prefix`. `outputs` names its main and auxiliary logits.
fn check(
    config: &HeadConfig,
    expected: &Tensors,
    prefix: &str,
    outputs: &[Option<&str>],
    engine: &Engine,
) {
    let vb = ParamBuilder::default();
    let head = config.build(5, &vb).unwrap();
    // As parameters, the features get their gradients with the others.
    let inputs = [0, 1, 2, 3].map(|level| {
        let key = format!("feature{level}");
        config.levels()[level]
            .then(|| vb.pp(prefix).param(&key, expected[&key].dims(), Init::Constant(0.0)))
    });
    let named = |(key, tensor): (&String, &Tensor)| {
        (format!("{prefix}.{}", key.trim_start_matches("weights.")), tensor.clone())
    };
    let parameters = vb.finish(engine, expected.iter().map(named).collect(), 0).unwrap();
    let run = |cx: &Context| {
        let to_map = |input: &Value| input.permute(&[0, 2, 3, 1]).unwrap().dense(cx).unwrap();
        head.forward(cx, &Features(inputs.each_ref().map(|input| input.as_deref().map(to_map))))
            .unwrap()
    };

    let at_rest = run(&Context::inference(engine));
    assert!(at_rest.auxiliary.is_empty());
    if outputs[0].is_some() {
        assert_close(expected, "eval.logits", &engine.export(&at_rest.main).unwrap());
    }

    let keys = engine.import(&Tensor::new(&[1u32, 2], &Device::Cpu).unwrap()).unwrap();
    let cx = Context::training(engine, &keys).unwrap().recording(&parameters);
    let logits = run(&cx);
    let maps: Vec<Value> =
        [logits.main].into_iter().chain(logits.auxiliary.into_iter().map(|(_, map)| map)).collect();
    assert_eq!(maps.len(), outputs.len());
    let term = |(map, name): (&Value, &str)| {
        assert_close(expected, &format!("train.{name}"), &engine.export(map).unwrap());
        let seed = engine.import(&expected[&format!("seed.{name}")]).unwrap();
        multiply(&cx, map, &seed.reshape(map.dims()).unwrap()).unwrap()
    };
    let terms = maps.iter().zip(outputs).filter_map(|(map, name)| Some(term((map, (*name)?))));
    let objective = terms.reduce(|all, term| concat(&cx, [&all, &term], 0).unwrap()).unwrap();
    let optimiser =
        AdamW::new(&parameters, |_| Group { rate_scale: 1.0, weight_decay: 0.0 }).unwrap();
    optimiser.accumulate(cx, &objective).unwrap();

    let gradients = parameters.split(&optimiser.gradient().unwrap()).unwrap();
    for (kind, found) in
        [("grad", gradients), ("stats", parameters.tensors(&[Role::Statistic]).unwrap())]
    {
        let found: Tensors = found
            .into_iter()
            .map(|(key, tensor)| (key.replacen(prefix, kind, 1), tensor))
            .collect();
        let keys: Vec<_> = expected.keys().filter(|key| key.starts_with(kind)).collect();
        keys.iter().for_each(|key| assert_close(expected, key, &found[*key]));
        let own = found.keys().filter(|key| key.starts_with(kind) && !key.contains("feature"));
        assert_eq!(own.count(), keys.iter().filter(|key| !key.contains("feature")).count());
    }
}

#[test]
fn every_head_matches_forward_and_backward() {
    let names = [
        "upernet",
        "fcn",
        "pspnet",
        "deeplabv3",
        "deeplabv3-plus",
        "semantic-fpn",
        "segformer",
        "danet",
    ];
    assert_eq!(names.len(), Head::ALL.len());
    let config = |kind| HeadConfig { channels: 10, dropout: 0.0, ..HeadConfig::of(kind) };
    for engine in engines().iter().filter(|engine| engine.dtype() == DType::F32) {
        for (&kind, name) in Head::ALL.iter().zip(names) {
            println!("{name} on the {engine}");
            let outputs = ["logits", "auxiliary0", "auxiliary1"].map(Some);
            let outputs = &outputs[..if kind == Head::DaNet { 3 } else { 1 }];
            check(&config(kind), &fixture(name), "decode_head", outputs, engine);
        }
        let config = HeadConfig { auxiliary: true, ..config(Head::Fcn) };
        check(&config, &fixture("auxiliary"), "auxiliary_head", &[None, Some("logits")], engine);
    }
}
