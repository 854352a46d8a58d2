//! One test body for every device and precision.

use super::reference::{Exact, compute, exact, moments};
use super::*;
use crate::testing::engines;

fn norm(xs: &Exact) -> f64 {
    xs.pow2().sum().sqrt()
}

/// The relative error of `gradient`, seen along a few random directions by central differences.
fn gradient_error(
    case: &Case,
    arguments: &[Exact],
    index: usize,
    seed: &Exact,
    gradient: &Exact,
) -> f64 {
    const STEP: f64 = 1e-7;
    let errors = ["a", "b"].map(|name| {
        let direction = exact(&numbers(name, gradient.shape()).unwrap());
        // Equal inputs move together, so that a tie in a max-pool stays one.
        let direction = if case.name.starts_with("max-pool") {
            (&arguments[index] * 977.0).sin()
        } else {
            direction
        };
        let objective = |step: f64| {
            let mut moved = arguments.to_vec();
            moved[index].scaled_add(step, &direction);
            (compute(case.name, &moved) * seed).sum()
        };
        let slope = (objective(STEP) - objective(-STEP)) / (2.0 * STEP);
        let typical = norm(gradient) * norm(&direction) / (gradient.len() as f64).sqrt();
        (slope - (gradient * &direction).sum()).abs() / typical
    });
    (errors[0] + errors[1]) / 2.0
}

#[test]
fn every_operation_matches_its_formula_and_its_finite_differences() {
    let mut failures = Vec::new();
    for engine in engines() {
        for case in CASES {
            let outcome =
                Outcome::of(case, &engine).unwrap_or_else(|error| panic!("{}: {error}", case.name));
            let arguments: Vec<Exact> =
                outcome.arguments.iter().map(|(tensor, _)| exact(tensor)).collect();
            let expected = compute(case.name, &arguments);
            assert_eq!(expected.shape(), outcome.output.dims(), "{}", case.name);
            let mut errors = vec![norm(&(exact(&outcome.output) - &expected)) / norm(&expected)];

            let seed = exact(&numbers("seed", expected.shape()).unwrap());
            let changing =
                outcome.arguments.iter().enumerate().filter(|(_, (_, role))| *role != Role::Frozen);
            for ((index, (_, role)), result) in changing.zip(&outcome.results) {
                if *role == Role::Trainable {
                    errors.push(gradient_error(case, &arguments, index, &seed, &exact(result)));
                }
            }
            if !errors.iter().all(|&error| error <= tolerance(engine.dtype())) {
                failures.push(format!("{} on {engine}: {errors:?}", case.name));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn running_statistics_follow_only_batches_with_a_variance() {
    for engine in engines() {
        for case in CASES.iter().filter(|case| case.name.starts_with("batch norm")) {
            let outcome = Outcome::of(case, &engine).unwrap();
            let [xs, mut mean, mut variance] =
                [0, 3, 4].map(|index| exact(&outcome.arguments[index].0));
            let count = (xs.len() / mean.len()) as f64;
            if case.training && count > 1.0 {
                let [batch_mean, batch_variance] = moments(&xs);
                mean = mean * 0.9 + batch_mean * 0.1;
                variance = variance * 0.9 + batch_variance * (0.1 * count / (count - 1.0));
            }
            for (expected, found) in [mean, variance].iter().zip(&outcome.results[3..]) {
                assert!(norm(&(exact(found) - expected)) < 1e-6, "{} on {engine}", case.name);
            }
        }
    }
}

#[test]
fn every_device_agrees_with_the_cpu() {
    for engine in engines() {
        let deviations = compare_with_cpu(&engine).unwrap();
        let failures: Vec<_> = deviations.iter().filter(|deviation| !deviation.passes()).collect();
        assert!(failures.is_empty(), "on {engine}: {failures:#?}");
    }
}

#[test]
fn fused_steps_and_packed_weights_give_what_a_recorded_pass_does() {
    for engine in engines().iter().filter(|engine| engine.gpu_name().is_none()) {
        for case in CASES {
            let fused = Outcome::of_pass(case, &engine.with_fixed_weights(), false).unwrap();
            let error = relative_error(&Outcome::of(case, engine).unwrap().output, &fused.output);
            assert!(error.unwrap() < 1e-6, "{} on {engine}", case.name);
        }
    }
}

#[test]
fn int8_rounds_frozen_layers_and_no_others() {
    let engine = Engine::new(&Device::Cpu, DType::F32).unwrap();
    for case in CASES {
        let [exact, rounded] = [engine.clone(), engine.with_int8_for_frozen_weights().unwrap()]
            .map(|engine| Outcome::of_pass(case, &engine, false).unwrap().output);
        let error = relative_error(&exact, &rounded).unwrap();
        let expected = if case.name.contains("frozen") { 1e-4..2e-2 } else { 0.0..1e-6 };
        assert!(expected.contains(&error), "{}: {error}", case.name);
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let engines = [DType::F32, DType::BF16].map(|dtype| Engine::new(&Device::Cpu, dtype).unwrap());
    for (case, engine) in CASES.iter().flat_map(|case| engines.iter().map(move |on| (case, on))) {
        let [one, many] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let outcome = pool.install(|| Outcome::of(case, engine)).unwrap();
            outcome.results.iter().chain([&outcome.output]).map(exact).collect::<Vec<_>>()
        });
        assert_eq!(one, many, "{}", case.name);
    }
}
