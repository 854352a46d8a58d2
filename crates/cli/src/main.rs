//! The `padcod` command: arguments, progress bars and exit codes around the library.

mod ablate;
mod audit;
mod bench;
mod compute;
mod data;
mod display;
mod doctor;
mod eval;
mod export;
mod labelled;
mod list;
mod model;
mod multitask;
mod output;
mod overrides;
mod predict;
mod report;
mod study;
mod train;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::output::Output;

/// Finds camouflaged objects in photos.
#[derive(Parser)]
#[command(name = "padcod", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,

    /// Threads to compute with [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model on photos with masks
    Train(train::Args),
    /// Write a mask for each photo
    Predict(predict::Args),
    /// Score a folder of masks, or a model on labelled photos
    Eval(eval::Args),
    /// Compare methods on several sets: tables, curves and a page of pictures
    Report(report::Args),
    /// Write a model as ONNX, or as a compact copy
    Export(export::Args),
    /// Train and score a grid of backbones, heads, ways to tune and seeds
    Ablate(ablate::Args),
    /// Share adapters across tasks: four protocols, transfer, and generalising to new tasks
    Multitask(multitask::Args),
    /// Time training or inference steps on random weights
    Bench(bench::Args),
    /// Show the known backbones, heads, recipes, grids, studies and task lists
    List,
    /// Describe this machine, and check each operation on its GPU against the CPU
    Doctor(doctor::Args),
    /// Work with data sets
    #[command(subcommand)]
    Data(data::Command),
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<()> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(cli.threads.map_or(0, usize::from))
        .build_global()?;
    let output = Output { json: cli.json };
    match cli.command {
        Command::Train(args) => train::run(args, output),
        Command::Predict(args) => predict::run(args, output),
        Command::Eval(args) => eval::run(args, output),
        Command::Report(args) => report::run(args, output),
        Command::Export(args) => export::run(args, output),
        Command::Ablate(args) => ablate::run(args, output),
        Command::Multitask(args) => multitask::run(args, output),
        Command::Bench(args) => bench::run(args),
        Command::List => list::run(output),
        Command::Doctor(args) => doctor::run(args, output),
        Command::Data(command) => data::run(command, output),
    }
}

/// Parses a flag's value as the name that recipes have for it.
fn named<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(text))
}
