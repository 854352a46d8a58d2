//! `padcod doctor`: a report to paste into a bug report.

use std::env::consts::{ARCH, OS};
use std::fmt::Write;

use anyhow::ensure;
use padcod::DeviceChoice;
use padcod::candle_core::{DType, Device};
use padcod::ops::Engine;
use padcod::ops::selfcheck::{Deviation, compare_with_cpu};
use serde_json::json;

use crate::output::{Output, merged};

#[derive(clap::Args)]
pub struct Args {
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

pub fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let features = [
        ("hub", cfg!(feature = "hub")),
        ("cuda", cfg!(feature = "cuda")),
        ("cudnn", cfg!(feature = "cudnn")),
    ];
    let features: Vec<_> =
        features.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect();
    let mut facts = vec![
        ("padcod", env!("CARGO_PKG_VERSION").to_owned()),
        ("features", features.join(", ")),
        ("system", format!("{OS} on {ARCH}, {} threads", rayon::current_num_threads())),
    ];
    facts.extend(Engine::new(&Device::Cpu, DType::F32)?.facts()?);

    let mut engines = vec![Engine::new(&Device::Cpu, DType::BF16)?];
    let wanted =
        if args.device == DeviceChoice::Auto { DeviceChoice::Cuda(0) } else { args.device };
    match wanted.open() {
        Ok(device) if device.is_cuda() => {
            let exact = Engine::new(&device, DType::F32)?;
            facts.extend(exact.facts()?);
            engines.extend([exact].into_iter().chain(Engine::new(&device, DType::BF16)));
        }
        Ok(_) => facts.push(("GPU", "not checked".into())),
        Err(error) if args.device == DeviceChoice::Auto => {
            facts.push(("GPU", format!("none: {error}")))
        }
        Err(error) => return Err(error.into()),
    }

    let mut checks = Vec::new();
    for engine in &engines {
        checks.extend(compare_with_cpu(engine)?.into_iter().map(|check| (engine, check)));
    }

    let failed = checks.iter().filter(|(_, check)| !check.passes()).count();
    let place = |engine: &Engine| json!({ "device": engine.gpu_name().unwrap_or("CPU"), "dtype": engine.dtype().as_str() });
    let object = json!({
        "machine": facts.iter().cloned().collect::<std::collections::BTreeMap<_, _>>(),
        "checks": checks.iter().map(|(engine, check)| merged(check, place(engine))).collect::<Vec<_>>(),
        "failed": failed,
    });
    output.result(object, describe(&facts, &checks)?.trim_end())?;
    ensure!(failed == 0, "{failed} of {} operations differ from the CPU's in f32", checks.len());
    Ok(())
}

fn describe(
    facts: &[(&str, String)],
    checks: &[(&Engine, Deviation)],
) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for (subject, fact) in facts {
        writeln!(text, "{subject:<19}{fact}")?;
    }
    for same in checks.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        writeln!(text, "\nOn the {}, against the CPU in f32", same[0].0)?;
        writeln!(text, "{:<42}{:>9}{:>11}", "relative error", "output", "gradients")?;
        for (_, check @ Deviation { name, output, gradients, .. }) in same {
            let verdict = if check.passes() { "ok" } else { "FAILED" };
            writeln!(text, "{name:<42}{output:>9.1e}{gradients:>11.1e}  {verdict}")?;
        }
    }
    Ok(text)
}
