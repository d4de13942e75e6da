//! Memory that the program has freed and its allocator still holds.

/// Gives it back to the system after work that needed megabytes for a moment. glibc would keep them.
pub fn return_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only gives free pages back to the system.
    unsafe {
        libc::malloc_trim(0);
    }
}
