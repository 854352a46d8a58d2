//! Pickles, parsed and never run. candle's parser copies an object each time it is named, and has no
//! limits: a few hundred bytes could fill the memory or the stack. So it is fed one step at a time.

use std::error::Error;

use candle_core::pickle::{Object, Stack};

const MAX_DEPTH: usize = 64;
/// The bytes of objects that may be gone through for each byte that has been read, and in all.
const WORK_PER_BYTE: usize = 2048;
const MAX_WORK: usize = 1 << 30;

/// Takes one pickle off the front of `bytes`.
pub fn unpickle(bytes: &mut &[u8]) -> Result<Object, Box<dyn Error>> {
    let (mut stack, length, mut work) = (Stack::empty(), bytes.len(), 0);
    loop {
        match **bytes {
            [b'X', a, b, c, d, ref rest @ ..]
                if u32::from_le_bytes([a, b, c, d]) as usize > rest.len() =>
            {
                return Err("it is cut short".into());
            }
            // An integer of over 64 bits, such as a random generator's state, overflows in candle.
            [0x8a, len @ 9..=255, ref rest @ ..] => {
                *bytes = rest.get(len.into()..).ok_or("it is cut short")?;
                stack.read(&mut &b"N"[..])?;
            }
            // candle cannot add items to a subclass of dict or list. Weights never lie in one.
            [b'a' | b'e' | b's' | b'u', ..] => {
                if stack.read(bytes).is_err() {
                    work += size_of_val(stack.stack());
                }
            }
            _ => {
                if stack.read(bytes)? {
                    return Ok(stack.finalize()?);
                }
            }
        }
        let top = stack.stack().last().map_or(Some(0), |top| size(top, MAX_DEPTH));
        work += top.ok_or("its content is nested too deeply")?;
        if work > (length - bytes.len()).saturating_mul(WORK_PER_BYTE).min(MAX_WORK) {
            return Err("its content is too large for a file of weights".into());
        }
    }
}

/// The objects directly inside this one.
pub fn parts(object: &Object) -> Vec<&Object> {
    match object {
        Object::Tuple(items) | Object::List(items) => items.iter().collect(),
        Object::Dict(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
        Object::Reduce { callable, args } | Object::Build { callable, args } => {
            vec![callable, args]
        }
        Object::PersistentLoad(id) => vec![id],
        _ => Vec::new(),
    }
}

/// The memory that an object takes, unless it has more than `depth` levels.
fn size(object: &Object, depth: usize) -> Option<usize> {
    let text = match object {
        Object::Unicode(text) => text.len(),
        Object::Class { module_name, class_name } => module_name.len() + class_name.len(),
        _ => 0,
    };
    let inner = parts(object).into_iter().map(|part| size(part, depth.checked_sub(1)?));
    Some(size_of::<Object>() + text + inner.sum::<Option<usize>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_containers_and_long_integers_are_passed_over() {
        // {1: deque([2, 3]), 4: 2 ** 64}
        let pickle = b"\x80\x02}K\x01ccollections\ndeque\n)R(K\x02K\x03esK\x04\x8a\x09\0\0\0\0\0\0\0\0\x01s.";
        let Object::Dict(entries) = unpickle(&mut &pickle[..]).unwrap() else { panic!() };
        assert_eq!((entries.len(), &entries[1].1), (2, &Object::None));
    }

    #[test]
    fn what_would_fill_the_memory_or_the_stack_or_never_end_is_refused() {
        let cases = [
            ([&b"]q\0"[..], &b"h\0h\0\x86q\0".repeat(60)].concat(), "too large"),
            ([&b"N"[..], &[0x85; 1_000_000]].concat(), "too deeply"),
            ([[b'N'; 100_000], [b'e'; 100_000]].concat(), "too large"),
            (b"X\xff\xff\xff\xff".to_vec(), "cut short"),
        ];
        for (pickle, cause) in cases {
            let message = unpickle(&mut &pickle[..]).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
