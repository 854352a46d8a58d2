//! The three layers that are particular to this model, at the tiny preset's sizes, beside stock
//! candle where it can do the work. It has no deformable sampling, and no backward pass for resizing.

use criterion::{
    BenchmarkGroup, Criterion, criterion_group, criterion_main, measurement::WallTime,
};
use padcod::DeviceChoice;
use padcod::candle_core::{DType, Device, ModuleT, Tensor, Var};
use padcod::candle_nn::{self as nn, VarBuilder, VarMap};
use padcod::ops::{
    self, AdamW, Context, Engine, Grid, Group, Init, ParamBuilder, Sampling, Value,
    deformable_sample, self_attention,
};
use padcod_heads::PyramidPooling;

const WIDTH: usize = 192;

fn device() -> Device {
    DeviceChoice::Auto.open().unwrap()
}

fn random(dims: &[usize], device: &Device) -> Tensor {
    Init::Normal(1.0).draw(dims, 0, "input").unwrap().to_device(device).unwrap()
}

/// Times a layer whose parameters `vb` has collected, on inputs of these shapes.
fn time_padcod(
    group: &mut BenchmarkGroup<WallTime>,
    vb: ParamBuilder,
    shapes: &[&[usize]],
    layer: impl Fn(&Context, &[Value]) -> ops::Result<Value>,
) {
    let engine = Engine::new(&device(), DType::F32).unwrap();
    let parameters = vb.finish(&engine, Default::default(), 0).unwrap();
    let inputs: Vec<_> =
        shapes.iter().map(|dims| engine.import(&random(dims, engine.device())).unwrap()).collect();
    let fixed = engine.with_fixed_weights();
    group.bench_function("padcod/forward", |bencher| {
        bencher.iter(|| {
            layer(&Context::inference(&fixed), &inputs).and_then(|_| engine.synchronize()).unwrap()
        });
    });

    let gradients =
        AdamW::new(&parameters, |_| Group { rate_scale: 1.0, weight_decay: 0.0 }).unwrap();
    let keys = engine.import(&Tensor::new(&[0u32, 1], engine.device()).unwrap()).unwrap();
    let both_ways = || {
        let cx = Context::training(&engine, &keys)?.recording(&parameters);
        let output = layer(
            &cx,
            &inputs.iter().map(|input| cx.watch(input)).collect::<ops::Result<Vec<_>>>()?,
        )?;
        gradients.accumulate(cx, &output).and_then(|()| engine.synchronize())
    };
    group.bench_function("padcod/forward and backward", |bencher| {
        bencher.iter(|| both_ways().unwrap())
    });
}

fn attention(criterion: &mut Criterion) {
    let (mut group, dims) = (criterion.benchmark_group("self-attention"), [2, 1024, 3 * WIDTH]);
    time_padcod(&mut group, ParamBuilder::default(), &[&dims], |cx, xs| {
        self_attention(cx, &xs[0], 3)
    });

    // The fused softmax is the faster one, but passes no gradient.
    let stock = |qkv: &Tensor, fused: bool| {
        let qkv = qkv.reshape((2, 1024, 3, 3, 64))?.permute((2, 0, 3, 1, 4))?.contiguous()?;
        let scores = (qkv.get(0)? / 8.0)?.matmul(&qkv.get(1)?.t()?)?;
        let shares =
            if fused { nn::ops::softmax_last_dim(&scores) } else { nn::ops::softmax(&scores, 3) }?;
        shares.matmul(&qkv.get(2)?)?.transpose(1, 2)?.contiguous()
    };
    let device = device();
    let (qkv, tracked) =
        (random(&dims, &device), Var::from_tensor(&random(&dims, &device)).unwrap());
    group.bench_function("candle/forward", |bencher| {
        bencher.iter(|| stock(&qkv, true).and_then(|_| device.synchronize()).unwrap());
    });
    group.bench_function("candle/forward and backward", |bencher| {
        bencher.iter(|| {
            stock(&tracked, false)
                .and_then(|out| out.backward())
                .and_then(|_| device.synchronize())
                .unwrap()
        });
    });
}

fn deformable(criterion: &mut Criterion) {
    let (patches, pyramid) =
        (vec![Grid::new(32, 32)], [64, 32, 16].map(|side| Grid::new(side, side)).to_vec());
    for (name, queries, levels) in
        [("injector", &patches, &pyramid), ("extractor", &pyramid, &patches)]
    {
        let cells = |grids: &[Grid]| grids.iter().map(|grid| grid.cells()).sum();
        let sampling =
            Sampling { queries: queries.clone(), levels: levels.clone(), heads: 6, points: 4 };
        let shapes: [&[usize]; 2] =
            [&[2, cells(levels), WIDTH], &[2, cells(queries), 3 * 6 * 4 * levels.len()]];
        let mut group = criterion.benchmark_group(format!("deformable attention, {name}"));
        time_padcod(&mut group, ParamBuilder::default(), &shapes, |cx, xs| {
            deformable_sample(cx, &xs[0], &xs[1], sampling.clone())
        });
    }
}

/// On 12x12 cells, a 384-pixel photo's: stock candle can pool only into bins that divide the map.
fn pyramid_pooling(criterion: &mut Criterion) {
    let (mut group, vb) = (criterion.benchmark_group("pyramid pooling"), ParamBuilder::default());
    let pooling = PyramidPooling::new(WIDTH, 512, &vb);
    time_padcod(&mut group, vb, &[&[2, 12, 12, WIDTH]], |cx, xs| pooling.forward(cx, &xs[0]));

    let device = device();
    let vb = VarBuilder::from_varmap(&VarMap::new(), DType::F32, &device);
    let unit = |name: usize, inputs, side: usize| {
        let config = nn::Conv2dConfig { padding: side / 2, ..Default::default() };
        let conv = nn::conv2d_no_bias(inputs, 512, side, config, vb.pp(name).pp("conv")).unwrap();
        let (conv, norm) = (
            nn::Conv2d::new(conv.weight().detach(), None, config),
            nn::batch_norm(512, 1e-5, vb.pp(name)).unwrap(),
        );
        move |xs: &Tensor| norm.forward_t(&xs.apply(&conv)?, false)?.relu()
    };
    let (pooled, bottleneck) =
        ([1, 2, 3, 6].map(|bins| (bins, unit(bins, WIDTH, 1))), unit(0, WIDTH + 4 * 512, 3));
    let xs = random(&[2, WIDTH, 12, 12], &device);
    let stock = || {
        let mut maps = vec![xs.clone()];
        for (bins, unit) in &pooled {
            maps.push(unit(&xs.avg_pool2d(12 / bins)?)?.upsample_bilinear2d(12, 12, false)?);
        }
        bottleneck(&Tensor::cat(&maps, 1)?).and_then(|_| device.synchronize())
    };
    group.bench_function("candle/forward", |bencher| bencher.iter(|| stock().unwrap()));
}

criterion_group! {
    name = layers;
    config = Criterion::default().sample_size(10).warm_up_time(std::time::Duration::from_secs(1));
    targets = attention, deformable, pyramid_pooling
}
criterion_main!(layers);
