//! The stretch of a prediction's bytes to the range 0 to 1.

use crate::histogram::Histogram;
use crate::is_object;

/// Maps a byte to `p = level / range`. Keeping the level an integer makes sums of it exact.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    low: u8,
    high: u8,
}

impl Stretch {
    /// From the lowest byte that occurs to the highest. A constant map is left as it is.
    pub fn of(histogram: &Histogram) -> Self {
        let mut present = (0..=u8::MAX).filter(|&byte| {
            histogram.object[usize::from(byte)] + histogram.background[usize::from(byte)] > 0
        });
        match (present.next(), present.next_back()) {
            (Some(low), Some(high)) => Self { low, high },
            _ => Self { low: 0, high: 255 },
        }
    }

    /// The level that stands for `p = 1`.
    pub fn range(self) -> f64 {
        f64::from(self.high - self.low)
    }

    /// `p`, in levels.
    #[inline]
    pub fn level(self, byte: u8) -> u8 {
        byte.saturating_sub(self.low)
    }

    /// `1 - p`, in levels.
    #[inline]
    pub fn complement(self, byte: u8) -> u8 {
        self.high.saturating_sub(byte)
    }

    /// `|p - G|`, in levels.
    #[inline]
    pub fn error(self, prediction: u8, mask: u8) -> u8 {
        if is_object(mask) { self.complement(prediction) } else { self.level(prediction) }
    }

    /// `trunc(255 p)`. The float operations are the reference's, in its order: their rounding
    /// sometimes lands one step below the exact value.
    pub fn threshold_step(self, byte: u8) -> u8 {
        let unit = |byte: u8| f64::from(byte) / 255.0;
        let p = (unit(byte) - unit(self.low)) / (unit(self.high) - unit(self.low));
        (p * 255.0) as u8
    }

    /// The mean of `|p - G|`.
    pub fn mean_absolute_error(self, histogram: &Histogram) -> f64 {
        let errors = (0..=u8::MAX).map(|byte| {
            histogram.object[usize::from(byte)] * u64::from(self.complement(byte))
                + histogram.background[usize::from(byte)] * u64::from(self.level(byte))
        });
        errors.sum::<u64>() as f64 / (self.range() * histogram.pixels() as f64)
    }
}
