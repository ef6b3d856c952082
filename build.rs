//! Starting the program is most of what a `qsub` costs. `gridmill-commands` has no privilege and serves nobody, so it
//! gives up a random address for not being relocated, and carries its unwinder instead of loading one.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        for argument in ["-no-pie", "-Wl,--whole-archive", "-l:libgcc_eh.a", "-Wl,--no-whole-archive"] {
            println!("cargo::rustc-link-arg-bin=gridmill-commands={argument}");
        }
    }
}
