//! The files of `torch.save`, in the zip form and in the older one. candle's own tensor reader is not
//! used, since that prints, knows one form, and refuses channels-last tensors.

use std::collections::HashMap;
use std::io::Cursor;
use std::ops::Range;

use candle_core::pickle::Object;
use candle_core::{DType, Device, Tensor};
use ndarray::{ArrayViewD, IxDyn, ShapeBuilder};

use crate::pickle::{CUT_SHORT, Result, parts, unpickle};

const ZIP: &[u8] = b"PK\x03\x04";
const OLD: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
/// Training scripts save the weights under one of these keys, beside their other state.
const WRAPPERS: [&str; 3] = ["state_dict", "model", "module"];

pub fn is_torch(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP) || bytes.starts_with(OLD)
}

/// Where a tensor lies in a file.
pub struct Stored {
    storage: Range<usize>,
    dtype: DType,
    offset: usize,
    dims: Vec<usize>,
    strides: Vec<usize>,
}

/// The tensors, as f32 on the CPU.
pub fn load_all(file: &[u8], chosen: Vec<(String, &Stored)>) -> Result<HashMap<String, Tensor>> {
    let total = chosen.iter().fold(0, |sum: usize, (_, stored)| sum.saturating_add(stored.bytes()));
    // Tied weights share a storage, so the tensors may well be somewhat larger than the file.
    if total / 4 > file.len() {
        return Err("its tensors are over four times as large as the file".into());
    }
    chosen.into_iter().map(|(name, stored)| Ok((name, stored.load(file)?))).collect()
}

impl Stored {
    fn bytes(&self) -> usize {
        self.dims.iter().fold(self.dtype.size_in_bytes(), |bytes, &len| bytes.saturating_mul(len))
    }

    fn load(&self, file: &[u8]) -> Result<Tensor> {
        let size = self.dtype.size_in_bytes();
        let rest = file
            .get(self.storage.clone())
            .and_then(|all| all.get(self.offset.checked_mul(size)?..));
        let shape = IxDyn(&[&self.dims[..], &[size]].concat());
        let strides = self.strides.iter().map(|stride| stride.saturating_mul(size)).chain([1]);
        let strides = IxDyn(&strides.collect::<Vec<_>>());
        let bytes = ArrayViewD::from_shape(shape.strides(strides), rest.ok_or(CUT_SHORT)?)?;
        let dense = bytes.as_standard_layout();
        let dense = dense.as_slice().unwrap_or_default();
        Ok(Tensor::from_raw_buffer(dense, self.dtype, &self.dims, &Device::Cpu)?
            .to_dtype(DType::F32)?)
    }
}

/// The file's tensors of floating-point numbers. Others are indices and counters, and are left out.
pub fn read(file: &[u8]) -> Result<Vec<(String, Stored)>> {
    let (root, storages) = if file.starts_with(ZIP) { read_zip(file)? } else { read_old(file)? };
    let mut entries = entries_of(&root).ok_or("it holds no dictionary of weights")?;
    while let Some(inner) = WRAPPERS.iter().find_map(|wrapper| {
        entries
            .iter()
            .find(|(key, _)| text(key) == Some(wrapper))
            .and_then(|(_, value)| entries_of(value))
    }) {
        entries = inner;
    }
    let stored =
        |(key, value): &(Object, Object)| Some((text(key)?.into(), tensor(value, &storages)?));
    Ok(entries.iter().filter_map(stored).collect())
}

type Storages = HashMap<String, Range<usize>>;

fn read_zip(file: &[u8]) -> Result<(Object, Storages)> {
    let mut archive = zip::ZipArchive::new(Cursor::new(file))?;
    let mut members = Storages::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let start = member.data_start().unwrap_or_default() as usize;
        let name = member.name()?.rsplit('/').next().unwrap_or_default().to_owned();
        members.insert(name, start..start.saturating_add(member.size() as usize));
    }
    let pickle = members.remove("data.pkl").and_then(|range| file.get(range));
    Ok((unpickle(&mut pickle.ok_or("it is an archive; unpack it first")?)?, members))
}

/// Four pickles, the third of which is the content; then each storage, behind its length.
fn read_old(file: &[u8]) -> Result<(Object, Storages)> {
    let rest = &mut &file[OLD.len()..];
    let (_version, _system, root) = (unpickle(rest)?, unpickle(rest)?, unpickle(rest)?);
    let Object::List(keys) = unpickle(rest)? else { return Err("it lists no storages".into()) };
    let mut sizes = HashMap::new();
    note_element_sizes(&root, &mut sizes);

    let (mut start, mut storages) = (file.len() - rest.len(), Storages::new());
    for key in keys.iter().filter_map(text) {
        let count = file.get(start..).and_then(<[u8]>::first_chunk).ok_or(CUT_SHORT)?;
        let size = sizes.get(key).ok_or("it holds tensors of an unknown type")?;
        let end =
            (u64::from_le_bytes(*count) as usize).saturating_mul(*size).saturating_add(start + 8);
        storages.insert(key.into(), start + 8..end);
        start = end;
    }
    Ok((root, storages))
}

fn note_element_sizes<'a>(object: &'a Object, sizes: &mut HashMap<&'a str, usize>) {
    sizes.extend(storage(object).map(|(key, _, size)| (key, size)));
    parts(object).into_iter().for_each(|part| note_element_sizes(part, sizes));
}

/// A storage's key, its type if that is a floating-point one, and the size of an element.
fn storage(object: &Object) -> Option<(&str, Option<DType>, usize)> {
    let Object::PersistentLoad(id) = object else { return None };
    let [_, Object::Class { class_name, .. }, key, ..] = items(id)? else { return None };
    let (dtype, size) = match class_name.strip_suffix("Storage")? {
        "Double" => (Some(DType::F64), 8),
        "Float" => (Some(DType::F32), 4),
        "Half" => (Some(DType::F16), 2),
        "BFloat16" => (Some(DType::BF16), 2),
        "Long" => (None, 8),
        "Int" => (None, 4),
        "Short" => (None, 2),
        "Byte" | "Char" | "Bool" => (None, 1),
        _ => return None,
    };
    Some((text(key)?, dtype, size))
}

fn tensor(object: &Object, storages: &Storages) -> Option<Stored> {
    let Object::Reduce { args, .. } = object else { return None };
    match items(args)? {
        [parameter @ Object::Reduce { .. }, ..] => tensor(parameter, storages),
        [id, offset, dims, strides, ..] => {
            let numbers = |tuple| items(tuple)?.iter().map(number).collect::<Option<Vec<_>>>();
            let (key, dtype, _) = storage(id)?;
            Some(Stored {
                storage: storages.get(key)?.clone(),
                dtype: dtype?,
                offset: number(offset)?,
                dims: numbers(dims)?,
                strides: numbers(strides)?,
            })
        }
        _ => None,
    }
}

fn entries_of(object: &Object) -> Option<&[(Object, Object)]> {
    if let Object::Dict(entries) = object { Some(entries) } else { None }
}

fn items(object: &Object) -> Option<&[Object]> {
    if let Object::Tuple(items) = object { Some(items) } else { None }
}

fn text(object: &Object) -> Option<&str> {
    if let Object::Unicode(text) = object { Some(text) } else { None }
}

fn number(object: &Object) -> Option<usize> {
    match *object {
        Object::Int(number) => number.try_into().ok(),
        Object::Long(number) => number.try_into().ok(),
        _ => None,
    }
}
