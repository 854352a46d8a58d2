//! The paper's combined score, with how far it would move on other test photos.

use std::fmt;

use padcod_metrics::{Interval, Scores};
use serde::Serialize;

/// S + mean E + weighted F - MAE, or a difference of two. It displays with its interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean.
    pub score: f64,
    /// Its 95% bootstrap interval over the test photos; `None` for a single photo. It leaves out how
    /// training varies with the seed.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// Of the mean over some tasks, each with its photos' scores.
    pub(super) fn of(tasks: &[impl AsRef<[Scores]>]) -> Self {
        let means: Vec<Scores> = tasks.iter().map(|terms| mean(terms.as_ref())).collect();
        let interval =
            Interval::of_mean_of_means(tasks).map(|ends| [ends.low.combined, ends.high.combined]);
        Self { score: mean(&means).combined, interval }
    }

    /// For a difference: `higher` or `lower` if its interval lies on one side of zero, or else `undecided`.
    pub fn verdict(&self) -> &'static str {
        match self.interval {
            Some([low, _]) if low > 0.0 => "higher",
            Some([_, high]) if high < 0.0 => "lower",
            _ => "undecided",
        }
    }

    /// The score and the interval's ends, unrounded.
    pub(super) fn cells(&self) -> [String; 3] {
        let end = |at: usize| self.interval.map_or(String::new(), |ends| ends[at].to_string());
        [self.score.to_string(), end(0), end(1)]
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.score)?;
        self.interval.map_or(Ok(()), |[low, high]| write!(f, " [{low:.3}, {high:.3}]"))
    }
}

pub(super) fn mean(terms: &[Scores]) -> Scores {
    Scores::from_fn(|metric| {
        terms.iter().map(|scores| scores[metric]).sum::<f64>() / terms.len() as f64
    })
}

/// Each photo's scores under one model, less those under another.
pub(super) fn gains(first: &[Scores], second: &[Scores]) -> Vec<Scores> {
    first.iter().zip(second).map(|(first, second)| first - second).collect()
}
