//! Deformable sampling, one head and a run of queries at a time: first all the points' places and
//! weights, in SIMD, and then their values.

use std::ops::Range;

use multiversion::multiversion;
use ndarray::{ArrayViewMut2, Axis, Zip};
use rayon::prelude::*;

use super::OnCpu;
use super::lanes::{self, Fma, fma};
use super::memory::shaped_mut;
use crate::op::deformable::{Deformable, DeformableBackward, MAX_SAMPLES, Sampling};
use crate::{Array, Engine, Grid, Result};

const QUERIES_PER_TASK: usize = 128;
/// Sampling points that are placed together.
const POINTS: usize = 4 * MAX_SAMPLES;

/// The inputs of one sample of the batch.
struct Scene<'a> {
    sampling: &'a Sampling,
    values: &'a [f32],
    controls: &'a [f32],
    head_width: usize,
    /// Each query's (x, y), as a share of the image's sides.
    centres: &'a [[f32; 2]],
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

    /// `queries` in runs whose points can be placed together.
    fn runs(&self, queries: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let step = POINTS / self.sampling.samples();
        queries.clone().step_by(step).map(move |first| first..queries.end.min(first + step))
    }
}

/// The points of one head in a run of queries. Arrays of two are for x and for y.
struct Points {
    /// The cells of each point's level along each axis, and that level's first cell.
    sides: [[f32; POINTS]; 2],
    first_cells: [u32; POINTS],
    /// Each point's softmax weight.
    shares: [f32; POINTS],
    /// For the cell ahead of a point and the one behind it: the nearest index in the map, 1 if it is
    /// that very cell and otherwise 0, and its bilinear weight times that.
    indices: [[[u32; POINTS]; 2]; 2],
    inside: [[[f32; POINTS]; 2]; 2],
    weights: [[[f32; POINTS]; 2]; 2],
}

impl Points {
    fn new(sampling: &Sampling) -> Self {
        let level = |point: usize| point % sampling.samples() / sampling.points;
        let side = |of: fn(Grid) -> usize| {
            std::array::from_fn(|point| of(sampling.levels[level(point)]) as f32)
        };
        let before =
            |point| sampling.levels[..level(point)].iter().map(|grid| grid.cells() as u32).sum();
        Self {
            sides: [side(|grid| grid.cols), side(|grid| grid.rows)],
            first_cells: std::array::from_fn(before),
            shares: [0.0; POINTS],
            indices: [[[0; POINTS]; 2]; 2],
            inside: [[[0.0; POINTS]; 2]; 2],
            weights: [[[0.0; POINTS]; 2]; 2],
        }
    }

    #[inline(always)]
    fn place(&mut self, fma: Fma, scene: &Scene, head: usize, queries: Range<usize>) {
        let (heads, samples) = (scene.sampling.heads, scene.sampling.samples());
        let (mut places, count) = ([[0.0; POINTS]; 2], queries.len() * samples);
        for (first, query) in (0..).step_by(samples).zip(queries) {
            let offsets =
                scene.controls[(3 * query * heads + 2 * head) * samples..].as_chunks::<2>().0;
            let scores = &scene.controls[((3 * query + 2) * heads + head) * samples..][..samples];
            let (peak, centre) =
                (scores.iter().copied().fold(f32::MIN, lanes::larger), scene.centres[query]);
            for (point, (score, offset)) in (first..POINTS).zip(scores.iter().zip(offsets)) {
                self.shares[point] = score - peak;
                for axis in 0..2 {
                    places[axis][point] =
                        centre[axis] * self.sides[axis][point] + offset[axis] - 0.5;
                }
            }
        }
        self.shares[..count].iter_mut().for_each(|share| *share = fma.exp(*share));
        for shares in self.shares[..count].chunks_exact_mut(samples) {
            let scale = shares.iter().sum::<f32>().recip();
            shares.iter_mut().for_each(|share| *share *= scale);
        }
        for (axis, (places, sides)) in places.iter().zip(&self.sides).enumerate() {
            for (point, (place, side)) in places.iter().zip(sides).enumerate() {
                let fraction = place - place.floor();
                for (step, weight) in [1.0 - fraction, fraction].into_iter().enumerate() {
                    let cell = place.floor() + step as f32;
                    let nearest = lanes::smaller(lanes::larger(cell, 0.0), side - 1.0);
                    let inside = if cell == nearest { 1.0 } else { 0.0 };
                    self.indices[axis][step][point] =
                        (nearest + lanes::ROUNDER).to_bits() & 0x3f_ffff;
                    self.inside[axis][step][point] = inside;
                    self.weights[axis][step][point] = weight * inside;
                }
            }
        }
    }

    /// The four cells around a point, row by row, and their bilinear weights.
    #[inline(always)]
    fn corners(&self, point: usize) -> [(usize, f32); 4] {
        let ([cols, rows], [across, down]) = (&self.indices, &self.weights);
        let (first, pitch) = (self.first_cells[point], self.sides[0][point] as u32);
        let corner = |y: usize, x: usize| {
            (
                (first + rows[y][point] * pitch + cols[x][point]) as usize,
                across[x][point] * down[y][point],
            )
        };
        [corner(0, 0), corner(0, 1), corner(1, 0), corner(1, 1)]
    }

    /// The derivatives by x and y of a bilinear sample of these four numbers.
    #[inline(always)]
    fn slopes(&self, point: usize, [a, b, c, d]: [f32; 4]) -> [f32; 2] {
        let along = |axis: usize, lines: [[f32; 2]; 2]| {
            let (inside, weights) = (&self.inside[axis], &self.weights[1 - axis]);
            let rise = |[from, to]: [f32; 2]| to * inside[1][point] - from * inside[0][point];
            rise(lines[0]) * weights[0][point] + rise(lines[1]) * weights[1][point]
        };
        [along(0, [[a, b], [c, d]]), along(1, [[a, c], [b, d]])]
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
    let (samples, pitch) = (scene.sampling.samples(), scene.sampling.heads * scene.head_width);
    let (mut points, mut terms) = (Points::new(scene.sampling), [[(0, 0.0); 4]; POINTS]);
    for head in 0..scene.sampling.heads {
        let channel = head * scene.head_width;
        for queries in scene.runs(first_query..first_query + out.len() / pitch) {
            points.place(fma!(), scene, head, queries.clone());
            for (point, terms) in terms[..queries.len() * samples].iter_mut().enumerate() {
                for (term, (cell, weight)) in terms.iter_mut().zip(points.corners(point)) {
                    *term = (cell * pitch, weight * points.shares[point]);
                }
            }
            for (query, terms) in queries.zip(terms.chunks_exact(samples)) {
                let out = &mut out[(query - first_query) * pitch + channel..][..scene.head_width];
                lanes::mix(fma!(), out, &scene.values[channel..], terms.as_flattened(), false);
            }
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
            let gradient = &self.gradient.floats()[sample * queries * width..][..queries * width];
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
    let (width, samples, heads) =
        (scene.head_width, scene.sampling.samples(), scene.sampling.heads);
    // Copies, since the rows of one head can lie a power of two apart and evict each other.
    let of_head = |all: &[f32]| {
        all.chunks_exact(width).skip(head).step_by(heads).collect::<Vec<_>>().concat()
    };
    let (values, gradient) = (of_head(scene.values), of_head(gradient));
    let mut points = Points::new(scene.sampling);
    for queries in scene.runs(0..scene.centres.len()) {
        points.place(fma!(), scene, head, queries.clone());
        for (first, query) in (0..).step_by(samples).zip(queries) {
            let gradient = &gradient[query * width..][..width];
            let (mut by_share, mut mean) = ([0.0; MAX_SAMPLES], 0.0);
            for (sample, point) in (first..first + samples).enumerate() {
                let (share, mut along) = (points.shares[point], [0.0; 4]);
                for (along, (cell, weight)) in along.iter_mut().zip(points.corners(point)) {
                    let at = cell * width..(cell + 1) * width;
                    *along = lanes::dot(gradient, &values[at.clone()]);
                    by_share[sample] += weight * *along;
                    lanes::add_scaled(&mut to_values[at], share * weight, gradient);
                }
                mean += share * by_share[sample];
                for (axis, slope) in points.slopes(point, along).into_iter().enumerate() {
                    to_offsets[[query, 2 * sample + axis]] = share * slope;
                }
            }
            for sample in 0..samples {
                to_scores[[query, sample]] =
                    points.shares[first + sample] * (by_share[sample] - mean);
            }
        }
    }
}
