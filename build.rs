//! Links the program at a fixed address on Linux.
//!
//! Every keeper is this program, and the loader would otherwise give each its own relocated copy
//! of all constant tables: nearly half of a keeper's memory. Libraries, heap and stack are still
//! placed at random. A program that embeds the library is not affected.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
