//! The units of x86 processors.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::strip::{Multiplier, Strip, Unit, halves};
use super::words::{Format, Line};

/// The multiplier of a unit that takes `$panels` at once, if the CPU has all these features.
macro_rules! multiplier {
    ($format:ident, $unit:ty, $panels:literal, $gains:expr, $name:tt $(, $feature:tt)*) => {{
        #[target_feature(enable = $name $(, enable = $feature)*)]
        fn sum(strip: Strip) {
            // SAFETY: this function has the unit's features.
            unsafe { strip.sum::<$unit, $panels>() }
        }
        let is_there = is_x86_feature_detected!($name) $(&& is_x86_feature_detected!($feature))*;
        // SAFETY: so has the CPU.
        is_there.then(|| unsafe { Multiplier::new($name, Format::$format, $gains, sum) })
    }};
}

/// The multipliers that this CPU has, the fastest first.
pub fn multipliers() -> impl Iterator<Item = Multiplier> {
    // AMD's cores multiply bf16 as often as f32, and Intel's at most half as often. Only AMD has SSE4a.
    let is_amd = is_x86_feature_detected!("sse4a");
    let multipliers = [
        multiplier!(Bf16, Avx512Bf16, 4, is_amd, "avx512bf16", "avx512f"),
        multiplier!(Int8, Avx512Int8, 4, true, "avx512vnni", "avx512f"),
        multiplier!(Bf16, Avx2Bf16, 1, false, "avx2", "fma"),
        multiplier!(Int8, Avx2Int8, 1, true, "avx2"),
    ];
    multipliers.into_iter().flatten()
}

struct Avx512Bf16;
struct Avx512Int8;
struct Avx2Bf16;
struct Avx2Int8;

impl Unit for Avx512Bf16 {
    type Sums = __m512;

    #[inline]
    #[target_feature(enable = "avx512bf16,avx512f")]
    unsafe fn add_products(sums: __m512, left: u32, right: Line) -> __m512 {
        // SAFETY: any 64 bytes are 32 numbers in bf16.
        let pairs = |words: __m512i| unsafe { std::mem::transmute::<__m512i, __m512bh>(words) };
        _mm512_dpbf16_ps(sums, pairs(_mm512_set1_epi32(cast(left))), pairs(cast(right)))
    }
}

impl Unit for Avx512Int8 {
    type Sums = __m512i;

    #[inline]
    #[target_feature(enable = "avx512vnni,avx512f")]
    unsafe fn add_products(sums: __m512i, left: u32, right: Line) -> __m512i {
        _mm512_dpbusd_epi32(sums, _mm512_set1_epi32(cast(left)), cast(right))
    }
}

/// Widens each half of a word to f32.
impl Unit for Avx2Bf16 {
    type Sums = [__m256; 2];

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    unsafe fn add_products(sums: Self::Sums, left: u32, right: Line) -> Self::Sums {
        let ([high, low], right): (_, [__m256i; 2]) = (halves(left), cast(right));
        let add = |sums, right| {
            let highs = cast(_mm256_and_si256(right, _mm256_set1_epi32(-0x1_0000)));
            let sums = _mm256_fmadd_ps(_mm256_set1_ps(high), highs, sums);
            _mm256_fmadd_ps(_mm256_set1_ps(low), cast(_mm256_slli_epi32::<16>(right)), sums)
        };
        [add(sums[0], right[0]), add(sums[1], right[1])]
    }
}

impl Unit for Avx2Int8 {
    type Sums = [__m256i; 2];

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn add_products(sums: Self::Sums, left: u32, right: Line) -> Self::Sums {
        let (left, right): (_, Self::Sums) = (_mm256_set1_epi32(cast(left)), cast(right));
        let add = |sums, right| {
            let pairs = _mm256_maddubs_epi16(left, right);
            _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
        };
        [add(sums[0], right[0]), add(sums[1], right[1])]
    }
}
