//! `padcod bench`. Its flags and keys are those of the PyTorch peer in `benches/`.

use anyhow::ensure;
use padcod::studies::{Benchmark, KernelTotal, Mode};
use padcod::{Head, Preset, Tuning};
use serde_json::json;

use crate::compute::Compute;
use crate::named;
use crate::output::{Output, merged, note};

#[derive(clap::Args)]
pub struct Args {
    /// tiny, small, base or large for a ViT; beit-base, uniperceiver-large, dinov2-small and so on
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

    /// A name from `padcod list`
    #[arg(long, default_value = "upernet", value_parser = named::<Head>)]
    head: Head,

    /// Add the auxiliary head
    #[arg(long)]
    auxiliary: bool,

    /// Leave out the adapter's injectors
    #[arg(long)]
    no_injectors: bool,

    /// Compute each block a second time in the backward pass, to save memory
    #[arg(long)]
    checkpointing: bool,

    /// The head's width [default: the published one]
    #[arg(long, value_name = "N")]
    head_channels: Option<usize>,

    /// Train the backbone too
    #[arg(long)]
    full_finetune: bool,

    /// In inference, multiply the frozen backbone in int8
    #[arg(long)]
    int8: bool,

    /// Steps that are taken first and not counted
    #[arg(long, value_name = "N", default_value_t = 3)]
    warmup: usize,

    /// Steps that are counted
    #[arg(long, value_name = "N", default_value_t = 10)]
    steps: usize,

    /// Also show the time of each kernel
    #[arg(long)]
    profile: bool,

    /// Accepted as by the PyTorch peer in benches/; padcod has nothing to compile
    #[arg(long)]
    compile: bool,

    /// Accepted as by the peer; padcod's f32 is always strict
    #[arg(long)]
    no_tf32: bool,

    /// Attend in windows of this many patches a side; 0 for none
    #[arg(long, value_name = "N", default_value_t = 0)]
    window: usize,

    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { preset, mode, size, batch, head, full_finetune, warmup, steps, .. } = args;
    let Args { window, auxiliary, no_injectors, checkpointing, int8, .. } = args;
    ensure!(!int8 || mode == Mode::Infer, "--int8 is for --mode infer");
    let engine = args.compute.open()?;
    let mut config = preset.config_at(size);
    let published =
        if head == Head::UperNet { config.head.channels } else { head.published_channels() };
    (config.head.kind, config.head.auxiliary) = (head, auxiliary);
    config.head.channels = args.head_channels.unwrap_or(published);
    (config.trunk.window, config.adapter.injectors) = (window, !no_injectors);
    config.tuning = if full_finetune { Tuning::Full } else { Tuning::Adapter };
    let settings = json!({
        "preset": preset, "size": size, "batch": batch, "mode": mode,
        "device": if engine.device().is_cpu() { "cpu" } else { "cuda" }, "dtype": engine.dtype().as_str(),
        "compile": false, "full_finetune": full_finetune, "head_channels": config.head.channels,
        "head": head, "auxiliary": auxiliary, "no_injectors": no_injectors, "checkpointing": checkpointing,
        "window": window, "int8": int8, "no_tf32": true, "threads": rayon::current_num_threads(),
        "warmup": warmup, "steps": steps, "padcod": env!("CARGO_PKG_VERSION"), "torch": null, "gpu": engine.gpu_name(),
    });
    let timing =
        Benchmark { config, mode, batch, checkpointing, int8, warmup, steps }.run(&engine)?;
    if args.profile {
        note(format!("{:<28}{:>6}{:>10}{:>10}", "kernel", "runs", "ms", "GFLOP/s"));
        for KernelTotal { name, runs, ms, flops } in &timing.kernels {
            note(format!("{name:<28}{runs:>6}{ms:>10.2}{:>10.0}", *flops as f64 / ms / 1e6));
        }
    }
    Output { json: true }.result(merged(settings, timing), "")
}
