//! 3x3 convolutions of stride 1 by Winograd's F(4x4, 3x3) (<https://arxiv.org/abs/1509.09308>).
//!
//! A map is cut into 4x4 tiles, and each tile with its border becomes 36 values for each channel.
//! The convolution is then 36 matrix products: a quarter of the direct arithmetic, in all three
//! passes. They are f32 at any precision: bf16 would need F(2x2, 3x3), which has 1.8 times as many.
//! A band is one row of tiles; bands are counted through the whole batch.

mod transform;

use std::array::from_fn;
use std::ops::Range;

use candle_core::DType;
use ndarray::{ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis, Ix3, Zip, s};
use rayon::prelude::*;

use self::transform::{Filter, FilterGradient, Input, Line, Output, OutputGradient, transform};
use super::OnCpu;
use super::epilogue::Finisher;
use super::memory::{shaped, shaped_mut};
use super::product::Arithmetic;
use crate::op::convolution::{Convolution, Pass};
use crate::{Array, Engine, Grid, Result};

/// Tiles that are transformed together: enough to pay for reading the filters, and no more.
const TILES_AT_ONCE: usize = 256;

impl OnCpu for Convolution {
    fn on_cpu(mut self, engine: &Engine) -> Result<()> {
        let finisher = Finisher::new(&self.epilogue, self.output.width());
        match self.pass {
            Pass::Output => {
                let spectrum = || filter_spectrum(engine, &self.filter, false)?.permute(&[0, 2, 1]);
                let filters = engine.derived("winograd", &[&self.filter], spectrum)?;
                convolve(engine, &self.input, &filters, &mut self.output, &finisher)
            }
            Pass::InputGradient => {
                let filters = filter_spectrum(engine, &self.filter, true)?;
                convolve(engine, &self.output, &filters, &mut self.input, &finisher)
            }
            Pass::FilterGradient => correlate(engine, &self.input, &self.output, &mut self.filter),
        }
    }
}

/// Room for 36 matrices. A spare row keeps them from all falling into the same cache sets.
fn new_planes(engine: &Engine, rows: usize, cols: usize) -> Result<Array> {
    engine.empty(&[36, rows + 1, cols], DType::F32)
}

fn planes(array: &Array) -> ArrayView3<'_, f32> {
    shaped(array.floats(), (36, array.dims()[1], array.width())).slice_move(s![.., ..-1, ..])
}

fn planes_mut(array: &mut Array, rows: usize) -> ArrayViewMut3<'_, f32> {
    let shape = (36, array.dims()[1], array.width());
    shaped_mut(array.floats_mut(), shape).slice_move(s![.., ..rows, ..])
}

/// One row of each of the 36 matrices, as the cells of a tile.
fn cells<'a>(planes: &ArrayView3<'a, f32>, row: usize) -> [[&'a [f32]; 6]; 6] {
    let mut rows = planes.index_axis_move(Axis(1), row).into_outer_iter();
    from_fn(|_| from_fn(|_| rows.next().and_then(|row| row.to_slice()).expect("36 dense rows")))
}

fn cells_mut(rows: ArrayViewMut2<'_, f32>) -> [[&mut [f32]; 6]; 6] {
    let mut rows = rows.into_outer_iter_mut();
    from_fn(|_| from_fn(|_| rows.next().and_then(|row| row.into_slice()).expect("36 dense rows")))
}

/// How a batch of maps is cut into tiles.
#[derive(Clone, Copy)]
struct Tiling {
    batch: usize,
    map: Grid,
    tiles: Grid,
}

impl Tiling {
    fn of(map: &Array) -> Result<Self> {
        let [batch, rows, cols, _] = map.axes("a convolution")?;
        Ok(Self { batch, map: Grid::new(rows, cols), tiles: Grid::new(rows, cols).strided(4) })
    }

    fn bands_at_once(self) -> usize {
        let bands = self.batch * self.tiles.rows;
        bands.div_ceil((bands * self.tiles.cols).div_ceil(TILES_AT_ONCE))
    }

    fn rounds(self) -> impl Iterator<Item = Range<usize>> {
        let (bands, step) = (self.batch * self.tiles.rows, self.bands_at_once());
        (0..bands).step_by(step).map(move |start| start..bands.min(start + step))
    }

    fn scratch(self, engine: &Engine, width: usize) -> Result<Array> {
        new_planes(engine, self.bands_at_once() * self.tiles.cols, width)
    }

    /// Transforms the tiles of `bands`, each with the border that makes its side `SIDE`.
    fn spread<'a, const SIDE: usize, L: Line<SIDE, 6>>(
        self,
        map: &Array,
        bands: Range<usize>,
        scratch: &'a mut Array,
    ) -> ArrayViewMut3<'a, f32> {
        let (data, width, border) = (map.floats(), map.width(), (SIDE - 4) / 2);
        let mut planes = planes_mut(scratch, bands.len() * self.tiles.cols);
        let tiles = planes.axis_iter_mut(Axis(1)).into_par_iter().with_min_len(8).enumerate();
        tiles.for_each(|(tile, rows)| {
            let (band, left) = (bands.start + tile / self.tiles.cols, tile % self.tiles.cols * 4);
            let (sample, top) = (band / self.tiles.rows, band % self.tiles.rows * 4);
            let cell = |y: usize, x: usize| {
                let (y, x) = ((top + y).wrapping_sub(border), (left + x).wrapping_sub(border));
                if y >= self.map.rows || x >= self.map.cols {
                    return &[][..];
                }
                &data[((sample * self.map.rows + y) * self.map.cols + x) * width..][..width]
            };
            transform::<SIDE, 6, L>(
                &from_fn(|y| from_fn(|x| cell(y, x))),
                &mut cells_mut(rows),
                width,
            );
        });
        planes
    }

    /// Transforms the tiles from `first` on back into the rows of one band.
    fn collect(self, products: &ArrayView3<f32>, first: usize, band: &mut [f32]) {
        let width = products.dim().2;
        let mut rows = band.chunks_mut(self.map.cols * width);
        let mut rows: [_; 4] = from_fn(|_| rows.next().unwrap_or_default().chunks_mut(width));
        for tile in first..first + self.tiles.cols {
            let mut out = rows.each_mut().map(|row| from_fn(|_| row.next().unwrap_or_default()));
            transform::<6, 4, Output>(&cells(products, tile), &mut out, width);
        }
    }
}

/// (outputs, 3, 3, inputs) to 36 matrices of (outputs, inputs), turned by half if `flipped`.
fn filter_spectrum(engine: &Engine, filter: &Array, flipped: bool) -> Result<Array> {
    let [outputs, _, _, inputs] = filter.axes("a filter")?;
    let mut spectrum = new_planes(engine, outputs, inputs)?;
    let mut planes = planes_mut(&mut spectrum, outputs);
    let tasks =
        planes.axis_iter_mut(Axis(1)).into_par_iter().zip(filter.floats().par_chunks(9 * inputs));
    tasks.for_each(|(rows, taps)| {
        let tap =
            |index: usize| &taps[if flipped { 8 - index } else { index } * inputs..][..inputs];
        transform::<3, 6, Filter>(
            &from_fn(|y| from_fn(|x| tap(3 * y + x))),
            &mut cells_mut(rows),
            inputs,
        );
    });
    spectrum.narrow(1, 0, outputs)
}

/// `filters` is (36, channels of `map`, channels of `out`).
fn convolve(
    engine: &Engine,
    map: &Array,
    filters: &Array,
    out: &mut Array,
    finisher: &Finisher,
) -> Result<()> {
    let (tiling, width) = (Tiling::of(map)?, out.width());
    let (out_row, filters) = (tiling.map.cols * width, filters.strided::<Ix3>());
    let mut spread = tiling.scratch(engine, map.width())?;
    let mut products = tiling.scratch(engine, out.width())?;
    let samples = out.floats_mut().chunks_mut(tiling.map.rows * out_row);
    let mut out_bands: Vec<&mut [f32]> =
        samples.flat_map(|map| map.chunks_mut(4 * out_row)).collect();
    for bands in tiling.rounds() {
        let spread = tiling.spread::<6, Input>(map, bands.clone(), &mut spread);
        let mut products = planes_mut(&mut products, spread.dim().1);
        Zip::from(spread.outer_iter())
            .and(filters.outer_iter())
            .and(products.outer_iter_mut())
            .par_for_each(|tiles, filter, out| Arithmetic::F32.product(tiles, filter, out, false));
        let bands = out_bands[bands].par_iter_mut().enumerate();
        bands.for_each(|(index, band)| {
            tiling.collect(&products.view(), index * tiling.tiles.cols, band);
            finisher.apply(shaped_mut(band, (band.len() / width, width)), [0, 0]);
        });
    }
    Ok(())
}

/// The filter's gradient from the input `map` and the output's `gradient`.
fn correlate(engine: &Engine, map: &Array, gradient: &Array, to_filter: &mut Array) -> Result<()> {
    let (tiling, inputs, outputs) = (Tiling::of(map)?, map.width(), gradient.width());
    let (mut spread, mut slopes) =
        (tiling.scratch(engine, inputs)?, tiling.scratch(engine, outputs)?);
    let mut sums = new_planes(engine, outputs, inputs)?;
    for bands in tiling.rounds() {
        let spread = tiling.spread::<6, Input>(map, bands.clone(), &mut spread);
        let slopes = tiling.spread::<4, OutputGradient>(gradient, bands.clone(), &mut slopes);
        Zip::from(slopes.outer_iter())
            .and(spread.outer_iter())
            .and(planes_mut(&mut sums, outputs).outer_iter_mut())
            .par_for_each(|slopes, tiles, sum| {
                Arithmetic::F32.product(slopes.t(), tiles, sum, bands.start > 0)
            });
    }
    to_filter.floats_mut().par_chunks_mut(9 * inputs).enumerate().for_each(|(output, taps)| {
        let mut taps = taps.chunks_mut(inputs);
        let mut taps = from_fn(|_| from_fn(|_| taps.next().unwrap_or_default()));
        transform::<6, 3, FilterGradient>(&cells(&planes(&sums), output), &mut taps, inputs);
    });
    Ok(())
}
