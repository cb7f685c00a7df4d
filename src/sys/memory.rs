//! Large buffers that cost few page faults.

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
