//! Points at which a test can crash or freeze the agent. A release build has none.

/// Marks a point at which a test build can be made to abort, or to freeze until it gets SIGCONT.
pub fn crash_point(_name: &str) {
    fail::fail_point!(_name, |how: Option<String>| {
        if how.as_deref() != Some("freeze") {
            std::process::abort();
        }
        tracing::warn!("freezing at {_name}");
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP).ok();
    });
}
