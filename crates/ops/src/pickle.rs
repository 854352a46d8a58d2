//! Pickles, parsed and never run. candle's parser copies an object each time it is named, and has no
//! limits: a few hundred bytes could fill the memory or the stack. So it is fed one step at a time.

use candle_core::pickle::{Object, Stack};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const CUT_SHORT: &str = "it is cut short";
const PROTOCOL: u8 = 0x80;
const LONG: u8 = 0x8a;

const MAX_DEPTH: usize = 64;
/// The memory that objects and their copies may take for each byte that has been read, and in all.
const GROWTH: usize = 2048;
const MAX_MB: usize = 1000;

/// An object's memory, and its levels.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

impl Extent {
    fn of(object: &Object) -> Self {
        let text = match object {
            Object::Unicode(text) => text.len(),
            Object::Class { module_name, class_name } => module_name.len() + class_name.len(),
            _ => 0,
        };
        let own = Self { bytes: size_of::<Object>() + text, depth: 1 };
        parts(object).into_iter().map(Self::of).fold(own, Self::holding)
    }

    fn holding(self, part: Self) -> Self {
        Self { bytes: self.bytes + part.bytes, depth: self.depth.max(part.depth + 1) }
    }
}

/// Takes one pickle off the front of `bytes`.
pub fn unpickle(bytes: &mut &[u8]) -> Result<Object> {
    let (mut stack, length, mut spent) = (Stack::empty(), bytes.len(), 0);
    // One for each object on the stack.
    let mut extents: Vec<Extent> = Vec::new();
    loop {
        let opcode = *bytes.first().ok_or(CUT_SHORT)?;
        let adds_items = b"aesu".contains(&opcode);
        let (objects, top) = (stack.stack().len(), extents.last().copied().unwrap_or_default());
        match step(&mut stack, bytes) {
            Ok(true) => return Ok(stack.finalize()?),
            Ok(false) if stack.stack().len() > objects => {
                let new = Extent::of(&stack.stack()[objects]);
                spent += new.bytes;
                extents.push(new);
            }
            Ok(false) if b"qr".contains(&opcode) => spent += top.bytes,
            Ok(false) if opcode == PROTOCOL => {}
            // The last objects have become one.
            Ok(false) => {
                let mut merged = extents.split_off(stack.stack().len() - 1).into_iter();
                let container = if adds_items { merged.next() } else { None };
                extents.push(
                    merged.fold(container.unwrap_or(Extent::of(&Object::None)), Extent::holding),
                );
            }
            // candle cannot add items to a subclass of dict or list. Weights never lie in one.
            Err(_) if adds_items => {
                extents.truncate(stack.stack().len());
                spent += objects * size_of::<Object>() + extents.last().map_or(0, |top| top.bytes);
            }
            Err(error) => return Err(error),
        }
        if extents.last().is_some_and(|top| top.depth > MAX_DEPTH) {
            return Err(format!("its objects are nested over {MAX_DEPTH} deep").into());
        }
        if spent > (length - bytes.len()).saturating_mul(GROWTH).min(MAX_MB * 1_000_000) {
            return Err(format!(
                "its objects would take over {MAX_MB} MB, or {GROWTH} times their size"
            )
            .into());
        }
    }
}

/// Carries out one opcode, and tells whether it was the last.
fn step(stack: &mut Stack, bytes: &mut &[u8]) -> Result<bool> {
    match **bytes {
        [b'X', a, b, c, d, ref rest @ ..]
            if u32::from_le_bytes([a, b, c, d]) as usize > rest.len() =>
        {
            Err(CUT_SHORT.into())
        }
        // An integer of over 64 bits, such as a random generator's state, overflows in candle.
        [LONG, len @ 9..=255, ref rest @ ..] => {
            *bytes = rest.get(len.into()..).ok_or(CUT_SHORT)?;
            Ok(stack.read(&mut &b"N"[..])?)
        }
        _ => Ok(stack.read(bytes)?),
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
    fn a_history_of_a_million_losses_is_read() {
        let batch = [&b"("[..], &b"G\0\0\0\0\0\0\0\0".repeat(1000), b"e"].concat();
        let pickle = [&b"\x80\x02}q\0K\x01]q\x01"[..], &batch.repeat(1000), b"s."].concat();
        let root = unpickle(&mut &pickle[..]).unwrap();
        assert_eq!(parts(parts(&root)[1]).len(), 1_000_000);
    }

    #[test]
    fn what_would_fill_the_memory_or_the_stack_or_never_end_is_refused() {
        let cases = [
            ([&b"]q\0"[..], &b"h\0h\0\x86q\0".repeat(60)].concat(), "times their size"),
            ([&b"N"[..], &[0x85; 1_000_000]].concat(), "64 deep"),
            ([[b']'; 100_000], [b'a'; 100_000]].concat(), "64 deep"),
            ([[b'N'; 100_000], [b'e'; 100_000]].concat(), "times their size"),
            (b"X\xff\xff\xff\xff".to_vec(), "cut short"),
        ];
        for (pickle, cause) in cases {
            let message = unpickle(&mut &pickle[..]).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
