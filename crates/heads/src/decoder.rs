//! What every head takes and gives.

use padcod_ops::{Context, Error, Result, Value};

/// A head.
pub trait Decoder: Send + Sync {
    /// Features to f32 logits (batch, rows, columns, 1), on any grid.
    fn forward(&self, cx: &Context, features: &Features) -> Result<Logits<Value>>;
}

/// Maps at strides 4, 8, 16 and 32. Those that the head does not [read](crate::HeadConfig::levels)
/// are not computed.
pub struct Features(pub [Option<Value>; 4]);

impl Features {
    /// One map, counted from the finest.
    pub fn level(&self, level: usize) -> Result<&Value> {
        let map = self.0.get(level).and_then(Option::as_ref);
        map.ok_or_else(|| Error::Unsupported(format!("this model has no feature level {level}")))
    }
}

/// A head's result.
pub struct Logits<T> {
    /// The prediction.
    pub main: T,
    /// In training, further maps that are scored against the mask, each after the weight of its loss.
    pub auxiliary: Vec<(f32, T)>,
}

impl<T> From<T> for Logits<T> {
    fn from(main: T) -> Self {
        Self { main, auxiliary: Vec::new() }
    }
}
