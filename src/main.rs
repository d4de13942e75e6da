fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    return_large_blocks();
    clawcrew::cli::main()
}

/// Once glibc has seen a large block freed, it keeps all later ones of that size in each thread's heap. After a few
/// dozen messages of 1 MB, that was half of the service's memory.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn return_large_blocks() {
    // SAFETY: it only sets two limits of the allocator, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Takes the place of libc's function, which only sled calls.
///
/// sled takes a write for durable once this returns, and may then overwrite the older copy of those pages. The real
/// call waits neither for the device's cache nor for the file's new size, so a power cut could lose both copies.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn sync_file_range(file: libc::c_int, _offset: i64, _length: i64, _flags: libc::c_uint) -> libc::c_int {
    // SAFETY: it takes no pointer, and fails on a number that is no open file.
    unsafe { libc::fdatasync(file) }
}
