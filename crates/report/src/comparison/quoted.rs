//! Published scores, to set beside one's own. All these methods were trained on CAMO with COD10K.

use padcod_metrics::Metric;
use serde::Deserialize;

use crate::{Error, Result};

/// A method's scores as its authors, or a later paper, gave them.
#[derive(Clone, Debug, PartialEq)]
pub struct Quoted {
    /// The method.
    pub name: String,
    /// Where the scores were read.
    pub source: String,
    /// Each set's name, with those of the [usual](Metric::USUAL) scores that were given.
    scores: Vec<(String, [Option<f64>; 4])>,
}

#[derive(Deserialize)]
struct Line(String, String, String, [Option<f64>; 4]);

impl Quoted {
    /// Every method that padcod has figures of.
    fn all() -> Vec<Self> {
        let table = csv::Reader::from_reader(&include_bytes!("quoted.csv")[..]);
        let lines: Vec<Line> =
            table.into_deserialize().map(|line| line.expect("a sound table")).collect();
        let method = |lines: &[Line]| Self {
            name: lines[0].0.clone(),
            source: lines[0].1.clone(),
            scores: lines.iter().map(|Line(.., set, scores)| (set.clone(), *scores)).collect(),
        };
        lines.chunk_by(|a, b| a.0 == b.0).map(method).collect()
    }

    /// The methods whose name holds `text`, in any letter case. There is at least one.
    pub fn named(text: &str) -> Result<Vec<Self>> {
        let (found, others): (Vec<_>, Vec<_>) = Self::all()
            .into_iter()
            .partition(|method| method.name.to_lowercase().contains(&text.to_lowercase()));
        if found.is_empty() {
            return Err(Error::NotQuoted {
                name: text.into(),
                known: others.into_iter().map(|method| method.name).collect(),
            });
        }
        Ok(found)
    }

    pub(crate) fn score(&self, set: &str, metric: Metric) -> Option<f64> {
        let (_, scores) = self.scores.iter().find(|(name, _)| name == set)?;
        scores[Metric::USUAL.iter().position(|&usual| usual == metric)?]
    }
}
