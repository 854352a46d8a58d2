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

    let mut checks: Vec<(&str, Deviation)> = Vec::new();
    let wanted =
        if args.device == DeviceChoice::Auto { DeviceChoice::Cuda(0) } else { args.device };
    match wanted.open() {
        Ok(device) if device.is_cuda() => {
            let exact = Engine::new(&device, DType::F32)?;
            facts.extend(exact.facts()?);
            for engine in [exact].into_iter().chain(Engine::new(&device, DType::BF16)) {
                checks.extend(
                    compare_with_cpu(&engine)?
                        .into_iter()
                        .map(|check| (engine.dtype().as_str(), check)),
                );
            }
        }
        Ok(_) => facts.push(("GPU", "not checked".into())),
        Err(error) if args.device == DeviceChoice::Auto => {
            facts.push(("GPU", format!("none: {error}")))
        }
        Err(error) => return Err(error.into()),
    }

    let failed = checks.iter().filter(|(_, check)| !check.passes()).count();
    let object = json!({
        "machine": facts.iter().cloned().collect::<std::collections::BTreeMap<_, _>>(),
        "checks": checks.iter().map(|(dtype, check)| merged(check, json!({ "dtype": dtype }))).collect::<Vec<_>>(),
        "failed": failed,
    });
    output.result(object, describe(&facts, &checks)?.trim_end())?;
    ensure!(
        failed == 0,
        "{failed} of {} operations differ between the GPU and the CPU",
        checks.len()
    );
    Ok(())
}

fn describe(
    facts: &[(&str, String)],
    checks: &[(&str, Deviation)],
) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for (subject, fact) in facts {
        writeln!(text, "{subject:<19}{fact}")?;
    }
    if !checks.is_empty() {
        writeln!(
            text,
            "\n{:<42}{:>9}{:>11}",
            "relative error against the CPU", "output", "gradients"
        )?;
    }
    for (dtype, check @ Deviation { name, output, gradients, .. }) in checks {
        let verdict = if check.passes() { "ok" } else { "FAILED" };
        writeln!(text, "{dtype:<5}{name:<37}{output:>9.1e}{gradients:>11.1e}  {verdict}")?;
    }
    Ok(text)
}
