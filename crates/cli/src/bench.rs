//! `padcod bench`. Its flags and keys are those of the PyTorch peer in `benches/`.

use padcod::studies::{Benchmark, KernelTotal, Mode};
use padcod::{Preset, Tuning};
use serde_json::json;

use crate::compute::Compute;
use crate::named;
use crate::output::{Output, merged, note};

#[derive(clap::Args)]
pub struct Args {
    /// tiny, small, base or large
    #[arg(long, default_value = "tiny", value_parser = named::<Preset>)]
    preset: Preset,

    /// train or infer
    #[arg(long, default_value = "train", value_parser = named::<Mode>)]
    mode: Mode,

    /// The side of a photo
    #[arg(long, value_name = "N", default_value_t = 512)]
    size: usize,

    /// Photos in a step
    #[arg(long, value_name = "N", default_value_t = 2)]
    batch: usize,

    /// The head's width [default: 512]
    #[arg(long, value_name = "N")]
    head_channels: Option<usize>,

    /// Train the backbone too
    #[arg(long)]
    full_finetune: bool,

    /// Steps that are taken first and not counted
    #[arg(long, value_name = "N", default_value_t = 3)]
    warmup: usize,

    /// Steps that are counted
    #[arg(long, value_name = "N", default_value_t = 10)]
    steps: usize,

    /// Also show the time of each kernel
    #[arg(long)]
    profile: bool,

    /// Accepted as by the peer; padcod has nothing to compile
    #[arg(long)]
    compile: bool,

    /// Accepted as by the peer; padcod's f32 is always strict
    #[arg(long)]
    no_tf32: bool,

    /// Accepted as by the peer; padcod's attention is always global
    #[arg(long, value_name = "0", default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..=0))]
    window: u8,

    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { preset, mode, size, batch, full_finetune, warmup, steps, window, .. } = args;
    let engine = args.compute.open()?;
    let mut config = preset.config();
    config.size = size;
    config.head.channels = args.head_channels.unwrap_or(config.head.channels);
    config.tuning = if full_finetune { Tuning::Full } else { Tuning::Adapter };
    let settings = json!({
        "preset": preset, "size": size, "batch": batch, "mode": mode,
        "device": if engine.device().is_cpu() { "cpu" } else { "cuda" }, "dtype": engine.dtype().as_str(),
        "compile": false, "full_finetune": full_finetune, "head_channels": config.head.channels,
        "window": window, "no_tf32": true, "threads": rayon::current_num_threads(),
        "warmup": warmup, "steps": steps, "padcod": env!("CARGO_PKG_VERSION"), "torch": null, "gpu": engine.gpu_name(),
    });
    let timing = Benchmark { config, mode, batch, warmup, steps }.run(&engine)?;
    if args.profile {
        note(format!("{:<28}{:>6}{:>10}{:>10}", "kernel", "runs", "ms", "GFLOP/s"));
        for KernelTotal { name, runs, ms, flops } in &timing.kernels {
            note(format!("{name:<28}{runs:>6}{ms:>10.2}{:>10.0}", *flops as f64 / ms / 1e6));
        }
    }
    Output { json: true }.result(merged(settings, timing), "")
}
