//! Tries a parser on bytes that nobody thought of.
//!
//! `cargo test` tries the seeds and some seeded splices of them. `tests/fuzz` hands the same check
//! to libFuzzer, and whatever that finds is kept as another seed.

/// `check` must not panic, whatever it is given.
pub fn fuzz_text(seeds: &[&str], check: impl Fn(&str)) {
    fuzz(seeds, |bytes| check(&String::from_utf8_lossy(bytes)));
}

#[cfg(not(fuzzing))]
pub fn fuzz(seeds: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    use proptest::{collection::vec, prelude::*, sample, test_runner::RngSeed};

    seeds.iter().for_each(|seed| check(seed.as_ref()));
    let rng_seed = RngSeed::Fixed(1);
    let config = ProptestConfig { rng_seed, failure_persistence: None, ..Default::default() };
    proptest!(config, |([a, b, end, start]: [sample::Index; 4], joint in vec(any::<u8>(), 0..3))| {
        let (head, tail) = (a.get(seeds).as_ref(), b.get(seeds).as_ref());
        let (end, start) = (end.index(head.len() + 1), start.index(tail.len() + 1));
        check(&[&head[..end], &joint, &tail[start..]].concat());
    });
}

/// Never returns. `LIBFUZZER` holds its arguments, the last of which is a folder for the corpus.
#[cfg(fuzzing)]
#[expect(unsafe_code, reason = "libFuzzer is a C library")]
pub fn fuzz(seeds: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    use std::{cell::Cell, env, ffi::CString, fs, slice};

    use libfuzzer_sys as _;

    type Callback = extern "C" fn(*const u8, usize) -> i32;
    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(count: &mut i32, words: &mut *const *const i8, run: Callback)
        -> i32;
    }
    thread_local!(static CHECK: Cell<Option<&'static dyn Fn(&[u8])>> = const { Cell::new(None) });
    extern "C" fn run(bytes: *const u8, length: usize) -> i32 {
        // SAFETY: libFuzzer lends that many bytes for the call.
        CHECK.get().unwrap()(unsafe { slice::from_raw_parts(bytes, length) });
        0
    }

    let arguments = format!("fuzz {}", env::var("LIBFUZZER").unwrap());
    let corpus = arguments.rsplit(' ').next().unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
    let words: Vec<_> = arguments.split(' ').map(|it| CString::new(it).unwrap()).collect();
    let words: Vec<_> = words.iter().map(|word| word.as_ptr().cast()).collect();
    // SAFETY: the driver ends the process, so `check` and `words` outlive their use.
    unsafe {
        CHECK.set(Some(std::mem::transmute::<&dyn Fn(&[u8]), _>(&check)));
        LLVMFuzzerRunDriver(&mut (words.len() as i32), &mut words.as_ptr(), run);
    }
}
