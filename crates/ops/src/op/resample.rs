//! Resizing and pooling. Each is a sparse linear map along the rows and another along the columns,
//! so one kernel computes them all, and with the tables transposed, all their gradients.

use crate::array::Target;
use crate::backend::Kernel;
use crate::{Array, Context, Engine, Grid, Result, Value};

/// `out[y, x] = Σ rows[y, i] cols[x, j] xs[i, j]`, for each sample and channel.
///
/// A map with `taps` of 3 holds 3x3 sub-cells in each cell's channels, and its tables count
/// sub-cells: index `3 i + k` is sub-cell `k` of cell `i`. Otherwise `taps` is 1.
pub(crate) struct Resample<'a> {
    pub xs: &'a Array,
    pub xs_taps: usize,
    /// A u32 table: where each output's terms start and the last ends, counted in terms; then the
    /// terms, each an input's index and the bits of its f32 weight.
    pub rows: &'a Array,
    pub cols: &'a Array,
    pub out: Target,
    pub out_taps: usize,
}

impl Kernel for Resample<'_> {}

#[derive(Clone, Copy)]
enum Filter {
    Bilinear,
    Bicubic,
    Average,
    /// Sub-cell `k` is resized bilinearly, padded with zeros and read `k - 1` cells further on.
    ShiftedTaps,
}

impl Filter {
    fn taps(self) -> usize {
        if matches!(self, Self::ShiftedTaps) { 3 } else { 1 }
    }

    /// The inputs and weights of output `at`, when `from` cells become `to`.
    fn terms(self, at: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
        let source = (at as f64 + 0.5) * from as f64 / to as f64 - 0.5;
        let clamped = |index: f64| (index.max(0.0) as usize).min(from - 1);
        match self {
            Self::Bilinear => {
                let (below, fraction) = (source.max(0.0).floor(), source.max(0.0).fract());
                vec![(clamped(below), 1.0 - fraction), (clamped(below + 1.0), fraction)]
            }
            Self::Bicubic => {
                let neighbours = (-1..3).map(|step| source.floor() + f64::from(step));
                neighbours
                    .map(|index| (clamped(index), keys_cubic((source - index).abs())))
                    .collect()
            }
            Self::Average => {
                let bin = at * from / to..((at + 1) * from).div_ceil(to);
                bin.clone().map(|index| (index, 1.0 / bin.len() as f64)).collect()
            }
            Self::ShiftedTaps => (0..3)
                .filter(|tap| (1..=to).contains(&(at + tap)))
                .flat_map(|tap| {
                    let terms = Self::Bilinear.terms(at + tap - 1, from, to);
                    terms.into_iter().map(move |(index, weight)| (3 * index + tap, weight))
                })
                .collect(),
        }
    }

    fn table(self, engine: &Engine, from: usize, to: usize, transposed: bool) -> Result<Array> {
        engine.constant("resample", &[self as usize, from, to, transposed.into()], || {
            let mut lines = vec![Vec::new(); if transposed { from * self.taps() } else { to }];
            for at in 0..to {
                for (index, weight) in self.terms(at, from, to) {
                    let (line, other) = if transposed { (index, at) } else { (at, index) };
                    if weight != 0.0 {
                        lines[line].extend([other as u32, (weight as f32).to_bits()]);
                    }
                }
            }
            let mut table = vec![0];
            for line in &lines {
                table.push(table[table.len() - 1] + line.len() as u32 / 2);
            }
            table.extend(lines.concat());
            engine.upload(&table, table.len())
        })
    }
}

/// Keys' cubic with a = -0.75, as PyTorch has it.
fn keys_cubic(distance: f64) -> f64 {
    const A: f64 = -0.75;
    if distance <= 1.0 {
        ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0
    } else {
        (((distance - 5.0) * distance + 8.0) * distance - 4.0) * A
    }
}

#[derive(Clone, Copy)]
struct Plan {
    filter: Filter,
    from: Grid,
    to: Grid,
}

impl Plan {
    fn run(self, engine: &Engine, xs: &Array, out: Target, transposed: bool) -> Result<()> {
        let Self { filter, from, to } = self;
        let (xs_taps, out_taps) = if transposed { (1, filter.taps()) } else { (filter.taps(), 1) };
        let rows = &filter.table(engine, from.rows, to.rows, transposed)?;
        let cols = &filter.table(engine, from.cols, to.cols, transposed)?;
        engine.run(Resample { xs, xs_taps, rows, cols, out, out_taps })
    }
}

/// Resamples `xs` to the grid `to`, and adds `base` if there is one.
fn resample(
    cx: &Context,
    xs: &Value,
    filter: Filter,
    to: Grid,
    base: Option<Value>,
) -> Result<Value> {
    let (engine, plan) = (&cx.engine, Plan { filter, from: xs.grid()?, to });
    if plan.from.cells() == 0 || to.cells() == 0 {
        return Err(xs.array.misfit("resizing", format!("cells both here and in {to:?}")));
    }
    let dims = [xs.dims()[0], to.rows, to.cols, xs.array.width() / filter.taps().pow(2)];
    let links = [cx.link(xs), base.as_ref().and_then(|base| cx.link(base))];
    let input = cx.dense(xs, xs.array.dtype())?;
    let saved = base
        .as_ref()
        .filter(|base| base.recipe.is_some())
        .map(|base| (cx.save(base, &base.array), cx.save(xs, &input)));
    let saved = saved.filter(|_| engine.backend.prefers_recomputing());

    let out = match base {
        Some(Value { array, .. }) => {
            array.expect_dims("adding a resized map", &dims)?;
            Target::add_to(&engine.unshared(array)?)
        }
        None => Target::overwrite(&engine.empty(&dims, input.dtype())?),
    };
    let output = out.array.clone();
    plan.run(engine, &input, out, false)?;

    let output = cx.record(output, links, move |gradient, [to_xs, to_base], all| {
        all.write(to_xs, |engine, out| plan.run(engine, &gradient, out, true))?;
        all.add(to_base, gradient)
    });
    Ok(match saved {
        Some((base, xs)) => cx.with_recipe(output, move |engine| {
            let sum = engine.unshared(base.restore(engine)?)?;
            plan.run(engine, &xs.restore(engine)?, Target::add_to(&sum), false)?;
            Ok(sum)
        }),
        None => output,
    })
}

/// Bilinear resizing between cell centres, without antialiasing: PyTorch's `align_corners=False`.
pub fn resize(cx: &Context, xs: &Value, to: Grid) -> Result<Value> {
    resample(cx, xs, Filter::Bilinear, to, None)
}

/// `base + resize(xs)`, in the memory of `base` if nothing else holds it.
pub fn add_resized(cx: &Context, base: Value, xs: &Value) -> Result<Value> {
    resample(cx, xs, Filter::Bilinear, base.grid()?, Some(base))
}

/// Bicubic resizing between cell centres, with the edge cells repeated outwards.
pub fn resize_bicubic(cx: &Context, xs: &Value, to: Grid) -> Result<Value> {
    resample(cx, xs, Filter::Bicubic, to, None)
}

/// The mean of each bin. Of `n` bins over `S` cells, bin `i` spans `floor(i S / n)` up to
/// `ceil((i + 1) S / n)`, so neighbours can overlap.
pub fn adaptive_average(cx: &Context, xs: &Value, bins: Grid) -> Result<Value> {
    resample(cx, xs, Filter::Average, bins, None)
}

/// Adds to `base` the nine maps in the channels of `taps`, each resized and moved as its tap is.
pub(crate) fn add_taps(cx: &Context, base: Value, taps: &Value) -> Result<Value> {
    resample(cx, taps, Filter::ShiftedTaps, base.grid()?, Some(base))
}
