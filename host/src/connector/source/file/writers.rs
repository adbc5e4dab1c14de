//! Asks Linux whether a program still has a file open for writing, without disturbing that program.

use std::fs::File;
use std::os::fd::AsRawFd;

/// The magic numbers of ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs. A network file system refuses leases for
/// other reasons, so its answer would mislead.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];
const F_SETSIG: libc::c_int = 10;

/// Whether any program has the file open for writing. `None` if Linux does not say: it answers only root and the file's
/// owner.
///
/// The test takes a read lease, which Linux grants only while the file has no writer, and releases the lease at once.
pub fn is_open_for_writing(file: &File) -> Option<bool> {
    LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(file).ok()?.f_type as u32)).then_some(())?;
    let control = |command, argument: libc::c_int| {
        // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if status == -1 { std::io::Error::last_os_error().raw_os_error() } else { None }
    };
    // A writer that opens the file during the lease raises a signal. The default signal, SIGIO, would end the process.
    match control(F_SETSIG, libc::SIGURG).or_else(|| control(libc::F_SETLEASE, libc::F_RDLCK)) {
        None => {
            control(libc::F_SETLEASE, libc::F_UNLCK);
            Some(false)
        }
        Some(libc::EAGAIN) => Some(true),
        Some(_) => None,
    }
}
