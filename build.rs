//! Packs the binary's relocations where the C library can read them so. The plain table is a megabyte that every start
//! reads, and that then stays in memory.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The C library of another machine is unknown, and an older one would refuse the binary.
    let native = env::var_os("HOST") == env::var_os("TARGET");
    // Other linkers that do not know the option ignore it.
    let gold = env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("gold"));
    if native && !gold && glibc().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut numbers = str::from_utf8(&output.stdout)
        .ok()?
        .trim()
        .strip_prefix("glibc ")?
        .split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
