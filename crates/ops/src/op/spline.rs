//! How BEiT moves a table of relative positions to another grid (<https://arxiv.org/abs/2106.08254>):
//! near offsets keep their place, far ones are spread out geometrically, and a cubic spline through
//! them is read at the whole numbers.

/// For each of `to` offsets, the weight of each of `from` offsets. Both counts are odd.
pub fn stretch(from: usize, to: usize) -> Vec<Vec<f64>> {
    let unit = |index: usize| (0..from).map(|other| f64::from(other == index)).collect::<Vec<_>>();
    if from == to || from == 1 {
        return (0..to).map(|at| unit(at % from)).collect();
    }
    let knots = knots(from / 2, to / 2);
    let splines: Vec<Spline> = (0..from).map(|index| Spline::new(&knots, unit(index))).collect();
    let weights = |at: usize| splines.iter().map(move |one| one.at(at as f64 - (to / 2) as f64));
    (0..to).map(|at| weights(at).collect()).collect()
}

/// `0, ±1, ±(1 + q), ±(1 + q + q²), ...`, with `q` bisected so that the last is near `new_reach`.
fn knots(old_reach: usize, new_reach: usize) -> Vec<f64> {
    let place = |steps: usize, growth: f64| (growth.powi(steps as i32) - 1.0) / (growth - 1.0);
    let (mut low, mut high, mut growth) = (1.01, 1.5, 0.0);
    while high - low > 1e-6 {
        growth = (low + high) / 2.0;
        if place(old_reach, growth) > new_reach as f64 { high = growth } else { low = growth }
    }
    let outward = (1..=old_reach).map(|steps| place(steps, growth));
    outward.clone().rev().map(|knot| -knot).chain([0.0]).chain(outward).collect()
}

/// The not-a-knot cubic spline through three or more points; through three, their parabola.
struct Spline<'a> {
    knots: &'a [f64],
    values: Vec<f64>,
    slopes: Vec<f64>,
}

impl<'a> Spline<'a> {
    fn new(knots: &'a [f64], values: Vec<f64>) -> Self {
        let last = knots.len() - 1;
        let gap = |piece: usize| knots[piece + 1] - knots[piece];
        let chord = |piece: usize| (values[piece + 1] - values[piece]) / gap(piece);
        // The factors of an end's slope and its neighbour's, and what they must add up to.
        let end = |outer: usize, inner: usize| {
            let (a, b) = (gap(outer), gap(inner));
            let sum = ((3.0 * a + 2.0 * b) * b * chord(outer) + a * a * chord(inner)) / (a + b);
            if last == 2 { [1.0, 1.0, 2.0 * chord(outer)] } else { [b, a + b, sum] }
        };
        // A tridiagonal system: elimination downwards, then substitution upwards.
        let [own, next, sum] = end(0, 1);
        let (mut above, mut slopes) = (vec![next / own], vec![sum / own]);
        for knot in 1..=last {
            let [before, own, next, sum] = if knot == last {
                let [own, before, sum] = end(last - 1, last - 2);
                [before, own, 0.0, sum]
            } else {
                let (a, b) = (gap(knot - 1), gap(knot));
                [b, 2.0 * (a + b), a, 3.0 * (b * chord(knot - 1) + a * chord(knot))]
            };
            let pivot = own - before * above[knot - 1];
            above.push(next / pivot);
            slopes.push((sum - before * slopes[knot - 1]) / pivot);
        }
        for knot in (0..last).rev() {
            slopes[knot] -= above[knot] * slopes[knot + 1];
        }
        Self { knots, values, slopes }
    }

    /// Constant beyond the outermost knots.
    fn at(&self, place: f64) -> f64 {
        let Self { knots, values, slopes } = self;
        let piece = knots[1..knots.len() - 1].partition_point(|&knot| knot <= place);
        let gap = knots[piece + 1] - knots[piece];
        let t = ((place - knots[piece]) / gap).clamp(0.0, 1.0);
        let rise = values[piece + 1] - values[piece];
        let bend = (1.0 - t) * (slopes[piece] * gap - rise) - t * (slopes[piece + 1] * gap - rise);
        values[piece] + t * rise + t * (1.0 - t) * bend
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn from_14_cells_to_32_the_gaps_grow_by_the_published_factor() {
        let knots = knots(13, 31);
        assert_abs_diff_eq!(knots[15] - knots[14], 1.134918, epsilon = 1e-6);
    }

    #[test]
    fn a_polynomial_is_its_own_spline() {
        for (from, to, cubed) in [(3, 3, 0.0), (5, 7, 1.0), (27, 63, 0.01), (27, 5, 1.0)] {
            let curve = |x: f64| cubed * x.powi(3) - x * x + 2.0 * x;
            let knots = knots(from / 2, to / 2);
            let spline = Spline::new(&knots, knots.iter().copied().map(curve).collect());
            for place in [-1.0, -0.3, 0.0, 0.8, knots[from - 1] - 0.1] {
                assert_abs_diff_eq!(spline.at(place), curve(place), epsilon = 1e-8);
            }
        }
    }
}
