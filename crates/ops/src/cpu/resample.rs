//! Resampling one output row at a time: first down the rows into a line that stays in the cache,
//! then along that line.

use multiversion::multiversion;
use rayon::prelude::*;

use super::OnCpu;
use super::lanes::{Term, fma, mix};
use crate::op::resample::Resample;
use crate::{Array, Engine, Result};

/// The terms of each of a table's `count` outputs, with each index turned into an offset.
fn read_table(table: &Array, count: usize, offset: impl Fn(usize) -> usize) -> Vec<Vec<Term>> {
    let (starts, terms) = table.span::<u32>().split_at(count + 1);
    let term = |&[index, bits]: &[u32; 2]| (offset(index as usize), f32::from_bits(bits));
    let line = |ends: &[u32]| {
        terms.as_chunks().0[ends[0] as usize..ends[1] as usize].iter().map(term).collect()
    };
    starts.windows(2).map(line).collect()
}

struct Plan {
    rows: Vec<Vec<Term>>,
    cols: Vec<Vec<Term>>,
    width: usize,
    xs_taps: usize,
    out_taps: usize,
    add: bool,
}

impl OnCpu for Resample<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let [_, xs_rows, xs_cols, xs_cell] = self.xs.axes("resampling")?;
        let [_, out_rows, out_cols, out_cell] = self.out.array.axes("resampling")?;
        let Self { xs_taps, out_taps, .. } = self;
        let (width, xs_row) = (xs_cell / xs_taps.pow(2), xs_cols * xs_cell);
        let row_offset =
            |index: usize| index / xs_taps * xs_row + index % xs_taps * xs_taps * width;
        let plan = Plan {
            rows: read_table(self.rows, out_rows * out_taps, row_offset),
            cols: read_table(self.cols, out_cols * out_taps, |index| index * width),
            width,
            xs_taps,
            out_taps,
            add: self.out.add,
        };
        let rows = self.out.array.floats_mut().par_chunks_mut(out_cols * out_cell).enumerate();
        let new_line = || vec![0.0; xs_cols * xs_taps * width];
        rows.for_each_init(new_line, |line, (row, out)| {
            let sample = &self.xs.floats()[row / out_rows * xs_rows * xs_row..];
            resample_row(&plan, sample, row % out_rows, line, out);
        });
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn resample_row(plan: &Plan, sample: &[f32], row: usize, line: &mut [f32], out: &mut [f32]) {
    let Plan { width, xs_taps, out_taps, .. } = *plan;
    for sub_row in 0..out_taps {
        // A row of sub-cells is broken at each cell; a plain row is one run.
        let run = if xs_taps == 1 { line.len() } else { xs_taps * width };
        for (cell, part) in line.chunks_exact_mut(run).enumerate() {
            mix(
                fma!(),
                part,
                &sample[cell * run * xs_taps..],
                &plan.rows[row * out_taps + sub_row],
                false,
            );
        }
        for (cell, cols) in
            out.chunks_exact_mut(out_taps * out_taps * width).zip(plan.cols.chunks_exact(out_taps))
        {
            for (out, terms) in cell[sub_row * out_taps * width..].chunks_exact_mut(width).zip(cols)
            {
                mix(fma!(), out, line, terms, plan.add);
            }
        }
    }
}
