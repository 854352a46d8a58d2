//! Cases whose scores can be derived on paper.

use ndarray::{Array2, array, s};
use padcod_metrics::{Accumulator, Error, Scores, score};

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-12, "{actual} != {expected}");
}

fn scores(prediction: &Array2<u8>, mask: &Array2<u8>) -> Scores {
    score(prediction.view(), mask.view()).unwrap()
}

/// A centred square of a quarter of the area.
fn square(side: usize) -> Array2<u8> {
    let mut mask = Array2::zeros((side, side));
    let inner = side / 4..3 * side / 4;
    mask.slice_mut(s![inner.clone(), inner]).fill(255);
    mask
}

#[test]
fn a_perfect_map_loses_only_the_lowest_threshold() {
    let perfect = scores(&square(20), &square(20));
    assert_close(perfect.s_measure, 1.0);
    assert_close(perfect.weighted_f, 1.0);
    assert_close(perfect.mae, 0.0);
    assert_close(perfect.e_mean, (255.0 + 0.25) / 256.0 * 400.0 / 399.0);
}

#[test]
fn an_inverted_map_scores_nothing() {
    let inverted = scores(&square(20).mapv(|byte| 255 - byte), &square(20));
    assert_close(inverted.s_measure, 0.0);
    assert_close(inverted.weighted_f, 0.0);
    assert_close(inverted.mae, 1.0);
}

#[test]
fn a_faint_map_is_stretched() {
    let faint = square(20).mapv(|byte| 10 + byte / 255);
    assert_eq!(scores(&faint, &square(20)), scores(&square(20), &square(20)));
}

#[test]
fn a_mask_of_128_is_empty_and_a_constant_map_is_not_stretched() {
    let empty = scores(&Array2::from_elem((4, 4), 51), &Array2::from_elem((4, 4), 128));
    assert_close(empty.s_measure, 0.8);
    assert_close(empty.weighted_f, 0.0);
    assert_close(empty.mae, 0.2);
    assert_close(empty.e_mean, 204.0 / 256.0 * 16.0 / 15.0);
}

#[test]
fn a_full_mask_scores_the_mean_prediction() {
    let full = scores(&Array2::from_elem((4, 4), 51), &Array2::from_elem((4, 4), 129));
    assert_close(full.s_measure, 0.2);
    assert_close(full.mae, 0.8);
    assert_close(full.e_mean, 52.0 / 256.0 * 16.0 / 15.0);
}

#[test]
fn a_false_alarm_five_pixels_away_weighs_one_and_a_half() {
    let (prediction, mask) = (array![[255, 0, 0, 0, 0, 255]], array![[255, 0, 0, 0, 0, 0]]);
    // Recall is 1 and precision 1 / 2.5.
    assert_close(scores(&prediction, &mask).weighted_f, 0.8 / 1.4);
}

#[test]
fn a_centroid_on_the_last_row_gives_a_finite_s_measure() {
    let mask = array![[0, 0, 0], [0, 0, 0], [0, 0, 255]];
    assert_close(scores(&mask, &mask).s_measure, 1.0);
}

#[test]
fn sums_do_not_overflow_at_25_megapixels() {
    let mask = square(5000);
    let mut prediction = mask.clone();
    prediction[[0, 0]] = 255;
    let large = scores(&prediction, &mask);
    assert_eq!(large.mae, 1.0 / 25e6);
    // One far false alarm of weight 2 against 6.25 million hits.
    assert_close(large.weighted_f, 6.25e6 / (6.25e6 + 1.0));
    assert!((0.9999..1.0).contains(&large.s_measure), "{large:?}");
    assert!((0.997..0.998).contains(&large.e_mean), "{large:?}");
}

#[test]
fn unequal_or_empty_arrays_are_errors() {
    let error = score(Array2::zeros((2, 3)).view(), Array2::zeros((4, 5)).view()).unwrap_err();
    assert!(error.to_string().contains("is 3x2 but the mask is 5x4"));
    let nothing = Array2::zeros((0, 3));
    assert_eq!(score(nothing.view(), nothing.view()), Err(Error::NoPixels));
}

#[test]
fn a_summary_holds_the_means_under_flat_keys() {
    let mut set = Accumulator::default();
    assert_eq!(set.summary(), None);
    set.add(&Scores::default());
    set.add(&Scores { s_measure: 1.0, e_mean: 0.5, weighted_f: 0.25, mae: 0.125 });
    assert_eq!(
        serde_json::to_string(&set.summary()).unwrap(),
        r#"{"s_measure":0.5,"e_mean":0.25,"weighted_f":0.125,"mae":0.0625,"images":2}"#
    );
}
