//! Creates and connects to the control socket, which only the agent's user can open.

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

/// The caller holds the state folder's lock, so an existing socket belongs to a dead agent and is replaced.
pub fn listen(state: &Path) -> io::Result<UnixListener> {
    // A new socket is open to all until its mode is set, so the socket is made inside a private folder.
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

/// A socket address holds only about 100 bytes, so a longer path is reached through a descriptor in `/proc/self/fd`.
fn with_address<T>(state: &Path, open: impl FnOnce(&SocketAddr) -> io::Result<T>) -> io::Result<T> {
    if let Ok(address) = SocketAddr::from_pathname(path(state)) {
        return open(&address);
    }
    let folder = File::open(state.join(FOLDER))?;
    open(&SocketAddr::from_pathname(format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()))?)
}
