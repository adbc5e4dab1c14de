//! Where the socket is, and how it is kept private.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

const FOLDER: &str = "control";
const NAME: &str = "socket";

pub fn path(state: &Path) -> PathBuf {
    state.join(FOLDER).join(NAME)
}

/// The caller holds the state folder's lock, so a socket that is there is a dead agent's.
pub fn listen(state: &Path) -> io::Result<UnixListener> {
    // A socket is open to all until its mode is set, so it is made in a folder that never was.
    let folder = state.join(FOLDER);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
    fs::remove_file(path(state)).ok();
    let listener = with_address(state, UnixListener::bind_addr)?;
    fs::set_permissions(path(state), Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub fn connect(state: &Path) -> io::Result<UnixStream> {
    with_address(state, UnixStream::connect_addr)
}

/// An address holds about 100 bytes, so a deeper folder is named by a descriptor.
fn with_address<T>(state: &Path, open: impl FnOnce(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
    if let Ok(address) = SocketAddr::from_pathname(path(state)) {
        return open(&address);
    }
    let folder = File::open(state.join(FOLDER))?;
    open(&SocketAddr::from_pathname(format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()))?)
}
