//! The scores, as fields and as a list.

use std::fmt;
use std::ops::{Index, IndexMut, Sub};

use serde::{Deserialize, Serialize};

/// Declares each score once: its field, which is also its key, its [`Metric`] and its label.
macro_rules! scores {
    ($($(#[$doc:meta])* $field:ident, $metric:ident, $label:literal;)*) => {
        /// The scores of one image, or of a set. Higher is better, but for `mae` and `ber`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Scores {
            $($(#[$doc])* pub $field: f64,)*
        }

        /// One of the [`Scores`], which it indexes. It displays as a table's heading.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Metric {
            $($(#[$doc])* $metric,)*
        }

        impl Metric {
            /// Every score.
            pub const ALL: &[Self] = &[$(Self::$metric),*];

            /// Its name in JSON and CSV.
            pub fn key(self) -> &'static str {
                match self { $(Self::$metric => stringify!($field),)* }
            }
        }

        impl fmt::Display for Metric {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$metric => $label,)* })
            }
        }

        impl Index<Metric> for Scores {
            type Output = f64;

            fn index(&self, metric: Metric) -> &f64 {
                match metric { $(Metric::$metric => &self.$field,)* }
            }
        }

        impl IndexMut<Metric> for Scores {
            fn index_mut(&mut self, metric: Metric) -> &mut f64 {
                match metric { $(Metric::$metric => &mut self.$field,)* }
            }
        }
    };
}

scores! {
    /// Structure measure, with α = 0.5.
    s_measure, SMeasure, "S";
    /// Enhanced-alignment measure, averaged over 256 thresholds.
    e_mean, EMean, "mean E";
    /// Weighted F-measure, with β² = 1.
    weighted_f, WeightedF, "weighted F";
    /// Mean absolute error.
    mae, Mae, "MAE";
    /// E at a threshold of twice the prediction's mean.
    e_adaptive, EAdaptive, "adaptive E";
    /// E at the best threshold; for a set, at the one that is best for all of it.
    e_max, EMax, "max E";
    /// F-measure, with β² = 0.3, at a threshold of twice the prediction's mean.
    f_adaptive, FAdaptive, "adaptive F";
    /// F, averaged over 256 thresholds.
    f_mean, FMean, "mean F";
    /// F at the best threshold; for a set, at the one that is best for all of it.
    f_max, FMax, "max F";
    /// Intersection over union, above a half.
    iou, Iou, "IoU";
    /// Dice coefficient, above a half.
    dice, Dice, "Dice";
    /// Balanced error rate, above a half.
    ber, Ber, "BER";
    /// S + mean E + weighted F - MAE, as in "Pre-train, Adapt and Detect".
    combined, Combined, "combined";
}

impl Metric {
    /// The four that papers on camouflage report.
    pub const USUAL: [Self; 4] = [Self::SMeasure, Self::EMean, Self::WeightedF, Self::Mae];

    /// Whether this is an error, of which less is better.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Mae | Self::Ber)
    }
}

impl Scores {
    /// The scores that `score` gives.
    pub fn from_fn(mut score: impl FnMut(Metric) -> f64) -> Self {
        let mut scores = Self::default();
        Metric::ALL.iter().for_each(|&metric| scores[metric] = score(metric));
        scores
    }
}

impl Sub for &Scores {
    type Output = Scores;

    fn sub(self, other: Self) -> Scores {
        Scores::from_fn(|metric| self[metric] - other[metric])
    }
}
