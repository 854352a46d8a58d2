//! Compiles the GPU kernels to PTX, for the GPU in this machine or the one in `CUDA_COMPUTE_CAP`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=kernels");
    #[cfg(feature = "cuda")]
    cudaforge::KernelBuilder::new()
        .source_files(["kernels/all.cu"])
        .args(["-std=c++17", "-O3"])
        .no_incremental()
        .build_ptx()?;
    Ok(())
}
