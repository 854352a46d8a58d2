use multiversion::multiversion;
use ndarray::{ArrayViewMut2, Axis, Zip};
use rayon::prelude::*;

use super::memory::shaped_mut;
use super::{OnCpu, lanes};
use crate::op::deformable::{Deformable, DeformableBackward, MAX_SAMPLES, Sampling};
use crate::{Array, Engine, Grid, Result};

const QUERIES_PER_TASK: usize = 128;

/// The inputs of one sample of the batch.
struct Scene<'a> {
    sampling: &'a Sampling,
    values: &'a [f32],
    controls: &'a [f32],
    head_width: usize,
    /// Each query's (x, y), as a share of the image's sides.
    centres: &'a [[f32; 2]],
}

/// One of the four cells around a sampling point.
struct Corner {
    cell: usize,
    weight: f32,
    /// The weight's derivatives by x and y.
    slopes: [f32; 2],
}

fn centres(grids: &[Grid]) -> Vec<[f32; 2]> {
    let centre = |index: usize, cells: usize| (index as f32 + 0.5) / cells as f32;
    let of_grid = |&Grid { rows, cols }: &Grid| {
        (0..rows * cols).map(move |cell| [centre(cell % cols, cols), centre(cell / cols, rows)])
    };
    grids.iter().flat_map(of_grid).collect()
}

impl<'a> Scene<'a> {
    fn new(
        sampling: &'a Sampling,
        values: &'a Array,
        controls: &'a Array,
        centres: &'a [[f32; 2]],
        sample: usize,
    ) -> Self {
        let part = |array: &'a Array| {
            let len = array.len() / array.dims()[0];
            &array.floats()[sample * len..][..len]
        };
        let head_width = values.width() / sampling.heads;
        Self { sampling, values: part(values), controls: part(controls), head_width, centres }
    }

    #[inline(always)]
    fn value(&self, cell: usize, head: usize) -> &[f32] {
        &self.values[(cell * self.sampling.heads + head) * self.head_width..][..self.head_width]
    }

    /// The softmax of one head's scores.
    #[inline(always)]
    fn shares(&self, query: usize, head: usize) -> [f32; MAX_SAMPLES] {
        let (heads, samples) = (self.sampling.heads, self.sampling.samples());
        let scores = &self.controls[((3 * query + 2) * heads + head) * samples..][..samples];
        let peak = scores.iter().copied().fold(f32::MIN, f32::max);
        let mut shares = [0.0; MAX_SAMPLES];
        shares.iter_mut().zip(scores).for_each(|(share, score)| *share = lanes::exp(score - peak));
        let scale = shares[..samples].iter().sum::<f32>().recip();
        shares[..samples].iter_mut().for_each(|share| *share *= scale);
        shares
    }

    /// Calls `visit` with the number of each of one head's samples, and each of its corners in the map.
    #[inline(always)]
    fn for_each_corner(&self, query: usize, head: usize, mut visit: impl FnMut(usize, Corner)) {
        let (Sampling { levels, heads, points, .. }, samples) =
            (self.sampling, self.sampling.samples());
        let offsets = &self.controls[(3 * query * heads + 2 * head) * samples..][..2 * samples];
        let ([u, v], mut first_cell) = (self.centres[query], 0);
        for (level, &Grid { rows, cols }) in levels.iter().enumerate() {
            for sample in level * points..(level + 1) * points {
                let x = u * cols as f32 + offsets[2 * sample] - 0.5;
                let y = v * rows as f32 + offsets[2 * sample + 1] - 0.5;
                let (left, top) = (x.floor(), y.floor());
                let (across, down) = (x - left, y - top);
                for (step_y, along_y, sign_y) in [(0, 1.0 - down, -1.0), (1, down, 1.0)] {
                    for (step_x, along_x, sign_x) in [(0, 1.0 - across, -1.0), (1, across, 1.0)] {
                        // A negative index wraps to a huge one, so one comparison tests both ends.
                        let (row, col) = (
                            (top as i32 as isize + step_y) as usize,
                            (left as i32 as isize + step_x) as usize,
                        );
                        if row < rows && col < cols {
                            let (cell, slopes) = (
                                first_cell + row * cols + col,
                                [sign_x * along_y, sign_y * along_x],
                            );
                            visit(sample, Corner { cell, weight: along_x * along_y, slopes });
                        }
                    }
                }
            }
            first_cell += rows * cols;
        }
    }
}

impl OnCpu for Deformable<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (centres, width) = (centres(&self.sampling.queries), self.values.width());
        let samples = self.out.floats_mut().par_chunks_mut(centres.len() * width);
        samples.enumerate().for_each(|(sample, out)| {
            let scene = Scene::new(self.sampling, self.values, self.controls, &centres, sample);
            let tasks = out.par_chunks_mut(QUERIES_PER_TASK * width).enumerate();
            tasks.for_each(|(task, out)| gather(&scene, task * QUERIES_PER_TASK, out));
        });
        Ok(())
    }
}

#[multiversion(targets = "simd")]
fn gather(scene: &Scene, first_query: usize, out: &mut [f32]) {
    out.fill(0.0);
    for (query, out) in
        (first_query..).zip(out.chunks_exact_mut(scene.sampling.heads * scene.head_width))
    {
        for (head, out) in out.chunks_exact_mut(scene.head_width).enumerate() {
            let shares = scene.shares(query, head);
            scene.for_each_corner(
                query,
                head,
                #[inline(always)]
                |sample, corner| {
                    lanes::add_scaled(
                        out,
                        shares[sample] * corner.weight,
                        scene.value(corner.cell, head),
                    )
                },
            );
        }
    }
}

impl OnCpu for DeformableBackward<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let (sampling, centres) = (self.sampling, centres(&self.sampling.queries));
        let [batch, cells, width] = self.values.axes("deformable attention")?;
        let (heads, samples, queries) = (sampling.heads, sampling.samples(), centres.len());
        let mut to_values =
            shaped_mut(self.to_values.floats_mut(), (batch, cells, heads, width / heads));
        let mut to_controls =
            shaped_mut(self.to_controls.floats_mut(), (batch, queries, 3 * heads * samples));
        // Heads write to different channels, so they can run side by side without atomics.
        let by_sample = Zip::indexed(to_values.outer_iter_mut()).and(to_controls.outer_iter_mut());
        by_sample.par_for_each(|sample, mut to_values, to_controls| {
            let scene = Scene::new(sampling, self.values, self.controls, &centres, sample);
            let gradient = &self.gradient.floats()[sample * queries * width..];
            let (mut to_offsets, mut to_scores) =
                to_controls.split_at(Axis(1), 2 * heads * samples);
            let tasks = to_values.axis_iter_mut(Axis(1)).into_par_iter().enumerate();
            let tasks = tasks.zip(to_offsets.axis_chunks_iter_mut(Axis(1), 2 * samples));
            let tasks = tasks.zip(to_scores.axis_chunks_iter_mut(Axis(1), samples));
            tasks.for_each(|(((head, mut to_values), to_offsets), to_scores)| {
                let mut sums = vec![0.0; to_values.len()];
                scatter(&scene, head, gradient, &mut sums, to_offsets, to_scores);
                to_values += &shaped_mut(&mut sums, to_values.dim());
            });
        });
        Ok(())
    }
}

/// The backward pass of one head. `to_values` is (cells, head width).
#[multiversion(targets = "simd")]
fn scatter(
    scene: &Scene,
    head: usize,
    gradient: &[f32],
    to_values: &mut [f32],
    mut to_offsets: ArrayViewMut2<f32>,
    mut to_scores: ArrayViewMut2<f32>,
) {
    let (width, samples) = (scene.head_width, scene.sampling.samples());
    for query in 0..scene.centres.len() {
        let gradient = &gradient[(query * scene.sampling.heads + head) * width..][..width];
        let shares = scene.shares(query, head);
        // For each sample, the loss's derivatives by its share, and by x and y at a share of one.
        let mut slopes = [[0.0; 3]; MAX_SAMPLES];
        scene.for_each_corner(
            query,
            head,
            #[inline(always)]
            |sample, Corner { cell, weight, slopes: [by_x, by_y] }| {
                let along = lanes::dot(gradient, scene.value(cell, head));
                let [share, x, y] = slopes[sample];
                slopes[sample] = [share + weight * along, x + by_x * along, y + by_y * along];
                lanes::add_scaled(
                    &mut to_values[cell * width..][..width],
                    shares[sample] * weight,
                    gradient,
                );
            },
        );
        let mean: f32 = (0..samples).map(|sample| shares[sample] * slopes[sample][0]).sum();
        for sample in 0..samples {
            let [by_share, by_x, by_y] = slopes[sample];
            to_scores[[query, sample]] = shares[sample] * (by_share - mean);
            to_offsets[[query, 2 * sample]] = shares[sample] * by_x;
            to_offsets[[query, 2 * sample + 1]] = shares[sample] * by_y;
        }
    }
}
