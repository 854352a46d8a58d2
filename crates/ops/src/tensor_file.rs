//! Files of weights, mapped so that a wrong or damaged one is refused before memory is taken.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use memmap2::Mmap;
use safetensors::SafeTensors;

use crate::torch_file::{self, Stored};
use crate::{Declaration, Error, Result};

/// An open safetensors or PyTorch file, whose list of tensors has been read.
pub struct TensorFile {
    path: PathBuf,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    metadata: HashMap<String, String>,
    keys: Vec<String>,
    /// `None` for safetensors.
    pickled: Option<Vec<(String, Stored)>>,
}

impl TensorFile {
    /// Opens the file and reads its header.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(path, map(path).map_err(|source| Error::Read { path: path.into(), source })?)
    }

    /// A file that is in memory. Errors call it `path`.
    pub fn of(
        path: &Path,
        bytes: impl Deref<Target = [u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (metadata, keys, pickled) = if torch_file::is_torch(&bytes) {
            let pickled = torch_file::read(&bytes).map_err(|error| damaged(path, error))?;
            (None, pickled.iter().map(|(key, _)| key.clone()).collect(), Some(pickled))
        } else {
            let (_, header) =
                SafeTensors::read_metadata(&bytes).map_err(|error| damaged(path, error))?;
            (header.metadata().clone(), header.offset_keys(), None)
        };
        Ok(Self {
            path: path.into(),
            metadata: metadata.unwrap_or_default(),
            keys,
            pickled,
            bytes: Box::new(bytes),
        })
    }

    /// The names of its tensors.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// Where the file lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// One entry of the header's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// The tensors of floating-point numbers to which `rename` gives a name, as f32 on the CPU.
    pub fn tensors(
        &self,
        rename: impl Fn(&str) -> Option<String>,
    ) -> Result<HashMap<String, Tensor>> {
        let read = || -> std::result::Result<_, Box<dyn std::error::Error>> {
            if let Some(pickled) = &self.pickled {
                let chosen =
                    pickled.iter().filter_map(|(key, stored)| Some((rename(key)?, stored)));
                return torch_file::load_all(&self.bytes, chosen.collect());
            }
            let file = SafeTensors::deserialize(&self.bytes)?;
            let chosen = file.iter().filter_map(|(key, view)| Some((rename(key)?, view)));
            chosen
                .filter(|(_, view)| {
                    DType::try_from(view.dtype()).is_ok_and(|dtype| dtype.is_float())
                })
                .map(|(name, view)| Ok((name, view.load(&Device::Cpu)?.to_dtype(DType::F32)?)))
                .collect()
        };
        read().map_err(|error| damaged(&self.path, error))
    }

    /// Checks that `tensors`, read from this file, are exactly those `expected`.
    pub fn expect<'a>(
        &self,
        tensors: &HashMap<String, Tensor>,
        expected: impl IntoIterator<Item = &'a Declaration>,
    ) -> Result<()> {
        let mut unclaimed: HashMap<&str, &[usize]> =
            tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.dims())).collect();
        let mut faults = Vec::new();
        for Declaration { name, dims, .. } in expected {
            match unclaimed.remove(name.as_str()) {
                None => faults.push(format!("{name} is missing")),
                Some(found) if found != dims => {
                    faults.push(format!("{name} is {found:?}, not {dims:?}"))
                }
                Some(_) => {}
            }
        }
        faults.extend(unclaimed.keys().map(|name| format!("{name} has no place in the model")));
        faults.sort();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Error::WrongTensors { path: self.path.clone(), faults })
        }
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> io::Result<Mmap> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // SAFETY: the map is read-only. As with any mapped file, it must not be changed in place
    // while a model is being loaded; padcod and the hub's cache replace files by renaming.
    unsafe { Mmap::map(&file) }
}

fn damaged(path: &Path, cause: impl ToString) -> Error {
    Error::NotWeights { path: path.into(), cause: cause.to_string() }
}
