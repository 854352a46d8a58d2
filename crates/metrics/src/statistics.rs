//! How far a set's scores would move with other images of the same kind. The draws have a fixed seed.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::{Metric, Scores};

const RESAMPLES: usize = 2000;
const SIGN_FLIPS: usize = 9999;

/// A 95% interval around each score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    /// The lower ends.
    pub low: Scores,
    /// The upper ends.
    pub high: Scores,
}

impl Interval {
    /// The percentile bootstrap of the mean of each image's [term](crate::Accumulator::term_of), from
    /// 2,000 resamples. `None` for fewer than two images.
    pub fn of_mean(terms: &[Scores]) -> Option<Self> {
        Self::of_mean_of_means(&[terms])
    }

    /// The same for the mean of several groups' means, each group being resampled on its own. `None`
    /// if one is empty, or none has two images.
    pub fn of_mean_of_means(groups: &[impl AsRef<[Scores]>]) -> Option<Self> {
        let groups: Vec<Vec<Row>> = groups.iter().map(|terms| rows(terms.as_ref())).collect();
        if groups.iter().any(Vec::is_empty) || groups.iter().all(|rows| rows.len() < 2) {
            return None;
        }
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let resample = |_| {
            let redrawn = |rows: &Vec<Row>| {
                mean(rows.len(), |_| (1.0, &rows[rng.random_range(0..rows.len())]))
            };
            let means: Vec<Row> = groups.iter().map(redrawn).collect();
            mean(means.len(), |group| (1.0, &means[group]))
        };
        let mut means: Vec<Row> = (0..RESAMPLES).map(resample).collect();
        let [low, high] = [RESAMPLES / 40, RESAMPLES - 1 - RESAMPLES / 40].map(|rank| {
            Scores::from_fn(|metric| {
                let at = metric as usize;
                means.select_nth_unstable_by(rank, |a, b| a[at].total_cmp(&b[at])).1[at]
            })
        });
        Some(Self { low, high })
    }
}

/// Two methods on the same images.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PairedTest {
    /// The first's scores less the second's.
    pub difference: Scores,
    /// The difference's interval.
    pub interval: Interval,
    /// Two-sided: how often a difference this large would arise if the methods were interchangeable.
    pub p: Scores,
}

impl PairedTest {
    /// A permutation test that swaps the two methods on random images, 9,999 times; so `p` is at
    /// least 0.0001. `None` unless both have a term for each of two or more images, in one order.
    pub fn of(first: &[Scores], second: &[Scores]) -> Option<Self> {
        let differences: Vec<Scores> = first.iter().zip(second).map(|(a, b)| a - b).collect();
        let interval = Interval::of_mean(&differences).filter(|_| first.len() == second.len())?;

        let (mut rng, rows) = (ChaCha8Rng::seed_from_u64(1), rows(&differences));
        let (observed, mut as_large) =
            (mean(rows.len(), |image| (1.0, &rows[image])), [1.0; METRICS]);
        for _ in 0..SIGN_FLIPS {
            let swapped =
                mean(rows.len(), |image| (if rng.random() { 1.0 } else { -1.0 }, &rows[image]));
            for (at, count) in as_large.iter_mut().enumerate() {
                *count += f64::from(swapped[at].abs() >= observed[at].abs());
            }
        }
        Some(Self {
            difference: Scores::from_fn(|metric| observed[metric as usize]),
            interval,
            p: Scores::from_fn(|metric| as_large[metric as usize] / (SIGN_FLIPS + 1) as f64),
        })
    }
}

const METRICS: usize = Metric::ALL.len();

/// An image's scores side by side, so that all are summed at once.
type Row = [f64; METRICS];

fn rows(terms: &[Scores]) -> Vec<Row> {
    terms.iter().map(|scores| std::array::from_fn(|at| scores[Metric::ALL[at]])).collect()
}

/// The mean of `count` rows, each with a sign.
fn mean<'a>(count: usize, draw: impl FnMut(usize) -> (f64, &'a Row)) -> Row {
    let add =
        |sum: Row, (sign, row): (f64, &Row)| std::array::from_fn(|at| sum[at] + sign * row[at]);
    (0..count).map(draw).fold([0.0; METRICS], add).map(|sum| sum / count as f64)
}
