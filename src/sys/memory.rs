//! Advice about memory: huge pages for large buffers, and giving back what is free.

const HUGE_PAGE: usize = 2 << 20;

/// Asks for huge pages under `buffer`, which nothing may have touched yet. Faulting in 12 MB
/// by small pages takes longer than reading and hashing it.
pub(crate) fn with_huge_pages<T>(mut buffer: Vec<T>) -> Vec<T> {
    let start = buffer.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = (buffer.capacity() * size_of::<T>()).saturating_sub(skipped);
    if length >= HUGE_PAGE {
        let whole_pages = length - length % HUGE_PAGE;
        // SAFETY: the range lies inside the buffer, and this advice changes no byte of it.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
    buffer
}

/// Glibc keeps freed memory for later, which a process that now only waits will not need.
pub(crate) fn release_free_memory() {
    // SAFETY: the call takes no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
