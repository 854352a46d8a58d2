//! The innermost loop of a product: six left rows by the panels of a block, summed in registers.

use bytemuck::{Pod, Zeroable};

use super::lookahead::prefetch;
use super::words::{Format, Line, WORDS};
use crate::cpu::lanes::LANES;

pub const ROWS: usize = 6;
/// The most panels in a block.
pub const PANELS: usize = 32;

pub struct Strip<'a> {
    pub rows: &'a [[u32; WORDS]; ROWS],
    /// Panels of `pitch` lines each.
    pub panels: &'a [Line],
    pub pitch: usize,
    /// The words of each row and panel that count.
    pub words: usize,
    /// Addresses to prefetch.
    pub upcoming: &'a [usize],
    /// For each row, its sums with each panel.
    pub sums: &'a mut [[Line; PANELS]; ROWS],
}

/// One instruction set's way to multiply the words of one format.
pub trait Unit {
    /// The sums of 16 columns.
    type Sums: Pod;

    /// `sums + left * right`, over all the numbers in a word.
    ///
    /// # Safety
    /// The CPU must have the unit's instructions.
    unsafe fn add_products(sums: Self::Sums, left: u32, right: Line) -> Self::Sums;
}

impl Strip<'_> {
    /// Sums `AT_ONCE` panels at a time, which is as many as the unit has registers for.
    ///
    /// # Safety
    /// The CPU must have the unit's instructions.
    #[inline(always)]
    pub unsafe fn sum<U: Unit, const AT_ONCE: usize>(mut self) {
        let (mut first, count) = (0, self.panels.len() / self.pitch);
        while first < count {
            // SAFETY: the caller vouches for the instructions.
            first += unsafe {
                match (count - first).min(AT_ONCE) {
                    4.. => self.sum_panels::<U, 4>(first),
                    2.. => self.sum_panels::<U, 2>(first),
                    _ => self.sum_panels::<U, 1>(first),
                }
            };
        }
    }

    /// Sums the `N` panels from `first` on, and returns `N`.
    #[inline(always)]
    unsafe fn sum_panels<U: Unit, const N: usize>(&mut self, first: usize) -> usize {
        let (rows, words) = (self.rows, self.words.min(WORDS));
        let mut panels = [&[][..]; N];
        for (index, panel) in panels.iter_mut().enumerate() {
            *panel = &self.panels[(first + index) * self.pitch..][..words];
        }
        let mut sums = [[U::Sums::zeroed(); N]; ROWS];
        let mut upcoming = self.upcoming.iter();
        for word in 0..words {
            if let Some(&address) = upcoming.next() {
                prefetch(address);
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                for (sums, panel) in sums.iter_mut().zip(panels) {
                    // SAFETY: the caller vouches for the instructions.
                    *sums = unsafe { U::add_products(*sums, row[word], panel[word]) };
                }
            }
        }
        self.upcoming = upcoming.as_slice();
        for (out, sums) in self.sums.iter_mut().zip(sums) {
            for (out, sums) in out[first..][..N].iter_mut().zip(sums) {
                *out = bytemuck::cast(sums);
            }
        }
        N
    }
}

/// The two numbers of a word of bf16.
#[inline(always)]
pub fn halves(word: u32) -> [f32; 2] {
    [f32::from_bits(word & 0xffff_0000), f32::from_bits(word << 16)]
}

struct PortableBf16;
struct PortableInt8;

impl Unit for PortableBf16 {
    type Sums = [f32; LANES];

    #[inline(always)]
    unsafe fn add_products(mut sums: Self::Sums, left: u32, right: Line) -> Self::Sums {
        for (sum, right) in sums.iter_mut().zip(right.0) {
            let (left, right) = (halves(left), halves(right));
            *sum = *sum + left[0] * right[0] + left[1] * right[1];
        }
        sums
    }
}

impl Unit for PortableInt8 {
    type Sums = [i32; LANES];

    #[inline(always)]
    unsafe fn add_products(mut sums: Self::Sums, left: u32, right: Line) -> Self::Sums {
        for (sum, right) in sums.iter_mut().zip(right.0) {
            let pairs = left.to_le_bytes().into_iter().zip(right.to_le_bytes());
            *sum += pairs.map(|(x, y)| i32::from(x) * i32::from(y as i8)).sum::<i32>();
        }
        sums
    }
}

/// A way to sum strips of one format, which this CPU has.
#[derive(Clone, Copy)]
pub struct Multiplier {
    /// The instructions that it uses.
    pub name: &'static str,
    pub format: Format,
    /// Whether it is faster than f32.
    pub gains: bool,
    sum: unsafe fn(Strip),
}

impl Multiplier {
    /// # Safety
    /// The CPU must have the instructions that `sum` uses.
    pub(super) unsafe fn new(
        name: &'static str,
        format: Format,
        gains: bool,
        sum: unsafe fn(Strip),
    ) -> Self {
        Self { name, format, gains, sum }
    }

    /// All that this CPU has for `format`, the fastest first.
    pub fn all(format: Format) -> impl Iterator<Item = Self> {
        let all = std::iter::once(Self::portable::<1>(format));
        #[cfg(target_arch = "x86_64")]
        let all = super::x86::multipliers().filter(move |one| one.format == format).chain(all);
        all
    }

    pub fn fastest(format: Format) -> Self {
        Self::all(format).next().expect("the portable one is always there")
    }

    pub(super) fn portable<const AT_ONCE: usize>(format: Format) -> Self {
        // SAFETY: plain arithmetic runs anywhere.
        let sum: fn(Strip) = unsafe {
            match format {
                Format::Bf16 => |strip| strip.sum::<PortableBf16, AT_ONCE>(),
                Format::Int8 => |strip| strip.sum::<PortableInt8, AT_ONCE>(),
            }
        };
        Self { name: "portable", format, gains: false, sum }
    }

    #[inline(always)]
    pub(super) fn sum(self, strip: Strip) {
        // SAFETY: a multiplier exists only where the CPU has its instructions.
        unsafe { (self.sum)(strip) }
    }
}
