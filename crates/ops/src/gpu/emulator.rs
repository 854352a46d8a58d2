//! A GPU made of the host: the kernels compiled by the C++ compiler, and products as plain loops.

use std::process::Command;
use std::sync::{LazyLock, Mutex};

use candle_core::{DType, Tensor};
use half::bf16;
use libloading::Library;

use super::product::{Matrices, Product};
use super::{Gpu, Launch};
use crate::backend::Backend;
use crate::cpu::Cpu;
use crate::pool::Allocation;
use crate::{Array, Engine, PeakMemory, Result, lock};

/// The emulator's state is global, so one kernel runs at a time.
static KERNELS: LazyLock<Mutex<Library>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("kernels.so");
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-x", "c++"]);
    // The fortified longjmp refuses to change stacks.
    compiler.arg("-U_FORTIFY_SOURCE");
    // A misaligned access, which a GPU refuses, traps here too.
    compiler.args(["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]);
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/all.cu")).arg("-o").arg(&library);
    assert!(compiler.status().expect("the kernel tests need a C++ compiler").success());
    // SAFETY: the library is our own, and its initialisers only allocate.
    Mutex::new(unsafe { Library::new(&library) }.unwrap())
});

pub struct Emulator;

impl Backend for Emulator {
    fn gpu(&self) -> Option<&dyn Gpu> {
        Some(self)
    }

    fn convolves_directly(&self, _: usize, _: [usize; 2], _: usize) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        Cpu.allocate(bytes)
    }

    fn address_of(&self, tensor: &Tensor) -> Result<usize> {
        Cpu.address_of(tensor)
    }

    fn upload(&self, bytes: &[u8], array: &mut Array) -> Result<()> {
        Cpu.upload(bytes, array)
    }

    fn clear(&self, array: &mut Array) -> Result<()> {
        Cpu.clear(array)
    }

    fn peak_memory(&self) -> PeakMemory {
        Cpu.peak_memory()
    }
}

impl Gpu for Emulator {
    fn name(&self) -> &str {
        "emulated GPU"
    }

    fn launch(&self, launch: Launch) -> Result<()> {
        type Entry = unsafe extern "C" fn(*const u8, *const [i32; 3], i32) -> usize;
        let (kernels, blocks) = (lock(&KERNELS), launch.blocks.map(|count| count as i32));
        // SAFETY: every kernel is exported with this signature, and its arrays are host memory.
        let size = unsafe {
            let entry = kernels.get::<Entry>(launch.symbol().as_bytes()).unwrap();
            entry(launch.arguments.as_ptr(), &blocks, launch.threads as i32)
        };
        assert_eq!(size, launch.arguments.len(), "the arguments of {}", launch.symbol());
        Ok(())
    }

    fn multiply(
        &self,
        Product { left, right, bias, addend, out }: Product,
        _: &Engine,
    ) -> Result<()> {
        // What cuBLASLt demands.
        assert!(left.array.dtype() == right.array.dtype() && out.layout.row_major);
        assert!(bias.iter().chain(&addend).all(|array| array.dtype() == out.array.dtype()));
        let cells =
            (0..out.layout.rows).flat_map(|row| (0..out.layout.cols).map(move |col| (row, col)));
        for (matrix, (row, col)) in
            (0..out.layout.count).flat_map(|matrix| cells.clone().map(move |cell| (matrix, cell)))
        {
            let at = offset(&out, matrix, row, col);
            let term = |inner| {
                get(&left.array, offset(&left, matrix, row, inner))
                    * get(&right.array, offset(&right, matrix, inner, col))
            };
            let sum = (0..left.layout.cols).map(term).sum::<f64>()
                + bias.as_ref().map_or(0.0, |bias| get(bias, col))
                + addend.as_ref().map_or(0.0, |addend| get(addend, at));
            assert!(at < out.array.extent());
            // SAFETY: the offset lies inside the array, which is host memory of this type.
            unsafe {
                match out.array.dtype() {
                    DType::BF16 => {
                        *(out.array.address() as *mut bf16).add(at) = bf16::from_f64(sum)
                    }
                    _ => *(out.array.address() as *mut f32).add(at) = sum as f32,
                }
            }
        }
        Ok(())
    }
}

fn offset(Matrices { layout, .. }: &Matrices, matrix: usize, row: usize, col: usize) -> usize {
    matrix * layout.stride
        + if layout.row_major { row * layout.pitch + col } else { col * layout.pitch + row }
}

fn get(array: &Array, offset: usize) -> f64 {
    match array.dtype() {
        DType::BF16 => array.span::<bf16>()[offset].into(),
        _ => array.span::<f32>()[offset].into(),
    }
}
