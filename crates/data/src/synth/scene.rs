//! One generated picture. Coordinates run from 0 to 1, so a scene looks the same at any size.
//!
//! The creature wears the ground's own colours. What gives it away is what gives away a real one:
//! its pattern is finer, runs another way, and does not continue across its outline.

use std::f32::consts::{PI, TAU};

use ndarray::{Array2, Array3};
use rand::{Rng, RngExt};

type Point = [f32; 2];
type Colour = [f32; 3];

/// (dark, light) colours of moss, bark, sand, rock, dead leaves and reef.
const HABITATS: [[Colour; 2]; 6] = [
    [[35.0, 55.0, 25.0], [150.0, 170.0, 90.0]],
    [[50.0, 35.0, 25.0], [170.0, 145.0, 110.0]],
    [[120.0, 95.0, 60.0], [230.0, 210.0, 165.0]],
    [[55.0, 58.0, 62.0], [185.0, 185.0, 175.0]],
    [[70.0, 40.0, 20.0], [205.0, 150.0, 70.0]],
    [[20.0, 60.0, 70.0], [125.0, 180.0, 165.0]],
];

pub(super) struct Scene {
    ground: Texture,
    coat: Texture,
    outline: Outline,
    /// Broad patches of light and shade that fall on ground and creature alike.
    light: Noise,
}

impl Scene {
    pub fn random(rng: &mut impl Rng) -> Self {
        let habitat = HABITATS[rng.random_range(0..HABITATS.len())];
        let ground = Texture {
            colours: shifted(habitat, 10.0, rng),
            frequency: rng.random_range(11.0..16.0),
            direction: rng.random_range(0.0..PI),
            noise: Noise(rng.random()),
        };
        let coat = Texture {
            colours: shifted(ground.colours, 4.0, rng),
            frequency: ground.frequency * rng.random_range(1.8..2.2),
            direction: ground.direction + PI * rng.random_range(0.25..0.75),
            noise: Noise(rng.random()),
        };
        Self { ground, coat, outline: Outline::random(rng), light: Noise(rng.random()) }
    }

    /// The photo as `(side, side, 3)` and the mask as `(side, side)`.
    pub fn render(&self, side: usize) -> (Array3<u8>, Array2<u8>) {
        let mut photo = Array3::zeros((side, side, 3));
        let mut mask = Array2::zeros((side, side));
        for ((y, x), mask) in mask.indexed_iter_mut() {
            let point = [x, y].map(|index| (index as f32 + 0.5) / side as f32);
            let is_creature = self.outline.contains(point);
            let texture = if is_creature { &self.coat } else { &self.ground };
            let light = 0.8 + 0.4 * self.light.at(point.map(|value| 3.0 * value));
            for (channel, value) in texture.at(point).into_iter().enumerate() {
                photo[[y, x, channel]] = (light * value) as u8;
            }
            *mask = 255 * u8::from(is_creature);
        }
        (photo, mask)
    }
}

/// Moves both colours by the same random amount, of up to `limit` in each channel.
fn shifted(colours: [Colour; 2], limit: f32, rng: &mut impl Rng) -> [Colour; 2] {
    let shift: Colour = std::array::from_fn(|_| rng.random_range(-limit..limit));
    colours.map(|colour| std::array::from_fn(|channel| colour[channel] + shift[channel]))
}

/// Streaky mottling between two colours.
struct Texture {
    colours: [Colour; 2],
    /// Streaks across the picture.
    frequency: f32,
    direction: f32,
    noise: Noise,
}

impl Texture {
    fn at(&self, point: Point) -> Colour {
        let [along, across] = rotated(point, self.direction).map(|value| value * self.frequency);
        let streaks = self.noise.at([0.55 * along, across]);
        let grain = self.noise.at([1.7 * along + 40.0, 2.1 * across]);
        let tone = (0.5 + (streaks - 0.5) + 0.5 * (grain - 0.5)).clamp(0.0, 1.0);
        let [dark, light] = self.colours;
        std::array::from_fn(|channel| mix(dark[channel], light[channel], tone))
    }
}

/// A lobed, elongated blob.
struct Outline {
    centre: Point,
    radii: [f32; 2],
    direction: f32,
    /// (amplitude, phase) of ripples that go round the blob 2, 3, 4 and 5 times.
    lobes: [(f32, f32); 4],
}

impl Outline {
    fn random(rng: &mut impl Rng) -> Self {
        Self {
            centre: std::array::from_fn(|_| rng.random_range(0.27..0.73)),
            radii: [rng.random_range(0.2..0.34), rng.random_range(0.14..0.23)],
            direction: rng.random_range(0.0..PI),
            lobes: std::array::from_fn(|_| {
                (rng.random_range(0.0..0.13), rng.random_range(0.0..TAU))
            }),
        }
    }

    fn contains(&self, [x, y]: Point) -> bool {
        let [along, across] = rotated([x - self.centre[0], y - self.centre[1]], self.direction);
        let (along, across) = (along / self.radii[0], across / self.radii[1]);
        let angle = across.atan2(along);
        let ripples = (2_u8..).zip(self.lobes).map(|(turns, (amplitude, phase))| {
            amplitude * (f32::from(turns) * angle + phase).sin()
        });
        along.hypot(across) < 1.0 + ripples.sum::<f32>()
    }
}

/// Seeded value noise: random heights from 0 to 1 at whole coordinates, blended smoothly.
struct Noise(u32);

impl Noise {
    fn at(&self, point: Point) -> f32 {
        let [x, y] = point.map(|value| value.floor() as i32);
        let [s, t] = point.map(|value| value - value.floor()).map(|t| t * t * (3.0 - 2.0 * t));
        let row = |y| mix(self.height(x, y), self.height(x + 1, y), s);
        mix(row(y), row(y + 1), t)
    }

    fn height(&self, x: i32, y: i32) -> f32 {
        let scramble = |hash: u32| (hash ^ (hash >> 15)).wrapping_mul(0x9E37_79B1);
        let hash = scramble(scramble(scramble(self.0 ^ x as u32) ^ y as u32));
        hash as f32 / u32::MAX as f32
    }
}

fn rotated([x, y]: Point, angle: f32) -> Point {
    let (sin, cos) = angle.sin_cos();
    [x * cos + y * sin, y * cos - x * sin]
}

fn mix(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}
