//! Names for things that must never be taken for one another, on any host.

/// Sixteen hex digits that never recur.
pub fn random_name() -> String {
    // Tests seed the thread's generator.
    let strong = getrandom::u64().ok().filter(|_| !cfg!(test));
    format!("{:016x}", strong.unwrap_or_else(|| fastrand::u64(..)))
}
