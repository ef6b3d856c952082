//! Names the shared library.

fn main() {
    // Programs that were linked against Grid Engine's library ask the loader for this name.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libdrmaa.so.1.0");
    println!("cargo::rerun-if-changed=build.rs");
}
