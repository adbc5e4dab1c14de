//! A Kerberos context with one server, through the system's GSSAPI library.
//!
//! The HDFS client loads the same library, but does not expose the calls that SASL needs. Both use the agent's
//! [`Login`] and its ticket cache.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use libloading::Library;

use crate::store::Login;

const LIBRARY: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };
/// 1.2.840.113554.1.2.2 is the mechanism Kerberos 5, and 1.2.840.113554.1.2.2.1 is its kind of name.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
/// Mutual authentication, detection of replays and of reordering, encryption, and integrity.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;

type Handle = *mut c_void;
type Minor = *mut u32;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

#[repr(C)]
struct CredentialStore {
    count: u32,
    pairs: *const [*const c_char; 2],
}

/// Declares the functions as RFC 2744 and MIT's `gssapi_ext.h` do. Each returns a major status.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn(Minor, $($parameter),*) -> u32,)*
            _library: Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: the library's initializers have no preconditions, each function has the type that its header
            // declares, and the library stays loaded for as long as the pointers exist.
            unsafe {
                let library = Library::new(LIBRARY)?;
                Ok(Functions { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_acquire_cred_from(Handle, u32, Handle, c_int, *const CredentialStore, *mut Handle, *mut Handle, *mut u32);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut Handle, *mut Buffer, *mut u32,
        *mut u32
    );
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    gss_release_buffer(*mut Buffer);
    gss_release_name(*mut Handle);
    gss_release_cred(*mut Handle);
    gss_delete_sec_context(*mut Handle, *mut Buffer);
}

/// Each handle is null until the library has filled it in, and is released with the context.
pub struct Context {
    gss: &'static Functions,
    server: Handle,
    client: Handle,
    credentials: Handle,
    context: Handle,
}

impl Context {
    /// Without a login, the tickets come from the user's ticket cache.
    pub fn new(server: &str, login: Option<&Login>) -> Result<Self> {
        static FUNCTIONS: LazyLock<Result<Functions, libloading::Error>> = LazyLock::new(load);
        let gss = FUNCTIONS.as_ref().map_err(|error| {
            anyhow!("cannot load {LIBRARY}: {error} (help: install libgssapi-krb5-2, or krb5-libs)")
        })?;
        let none = null_mut();
        let mut this = Self { gss, server: gss.name(server)?, client: none, credentials: none, context: none };
        let Some(login) = login else { return Ok(this) };
        this.client = gss.name(&login.principal)?;
        let (cache, keytab) = (CString::new(login.cache())?, CString::new(&*login.keytab.to_string_lossy())?);
        let pairs = [[c"ccache".as_ptr(), cache.as_ptr()], [c"client_keytab".as_ptr(), keytab.as_ptr()]];
        let store = CredentialStore { count: 2, pairs: pairs.as_ptr() };
        let (client, credentials) = (this.client, &raw mut this.credentials);
        // SAFETY: the name is live, the store's strings outlive the call, and the null arguments are optional.
        gss.check(|minor| unsafe {
            (gss.gss_acquire_cred_from)(minor, client, 0, none, INITIATE, &store, credentials, null_mut(), null_mut())
        })?;
        Ok(this)
    }

    /// Takes the server's token, which is empty at first. Returns the token to send, and whether the server has now
    /// proved who it is.
    pub fn step(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool)> {
        let (gss, input, mechanism) = (self.gss, Buffer::of(token), Oid::of(KERBEROS));
        // SAFETY: the handles are live or null, the input outlives the call, and the null arguments are optional.
        let (output, major) = gss.output(|minor, output| unsafe {
            (gss.gss_init_sec_context)(
                minor,
                self.credentials,
                &mut self.context,
                self.server,
                &mechanism,
                FLAGS,
                0,
                null_mut(),
                &input,
                null_mut(),
                output,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((output, major & CONTINUE_NEEDED == 0))
    }

    /// Signs a message, and encrypts it if it is secret.
    pub fn wrap(&mut self, message: &[u8], is_secret: bool) -> Result<Vec<u8>> {
        let (gss, input, mut is_encrypted) = (self.gss, Buffer::of(message), 0);
        // SAFETY: the context is live or null, and the input outlives the call.
        let (output, _) = gss.output(|minor, output| unsafe {
            (gss.gss_wrap)(minor, self.context, is_secret.into(), 0, &input, &mut is_encrypted, output)
        })?;
        ensure!(is_encrypted != 0 || !is_secret, "the Kerberos library cannot encrypt");
        Ok(output)
    }

    pub fn unwrap(&mut self, token: &[u8], is_secret: bool) -> Result<Vec<u8>> {
        let (gss, input, mut is_encrypted) = (self.gss, Buffer::of(token), 0);
        // SAFETY: the context is live or null, the input outlives the call, and the null argument is optional.
        let (output, major) = gss.output(|minor, output| unsafe {
            (gss.gss_unwrap)(minor, self.context, &input, output, &mut is_encrypted, null_mut())
        })?;
        ensure!(major == 0, "a message is repeated or out of order");
        ensure!(is_encrypted != 0 || !is_secret, "a message is not encrypted");
        Ok(output)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each handle is released once, and these functions accept a null handle.
        unsafe {
            (self.gss.gss_delete_sec_context)(&mut 0, &mut self.context, null_mut());
            (self.gss.gss_release_cred)(&mut 0, &mut self.credentials);
            (self.gss.gss_release_name)(&mut 0, &mut self.client);
            (self.gss.gss_release_name)(&mut 0, &mut self.server);
        }
    }
}

impl Functions {
    fn name(&self, principal: &str) -> Result<Handle> {
        let (text, kind, mut name) = (Buffer::of(principal.as_bytes()), Oid::of(PRINCIPAL_NAME), null_mut());
        // SAFETY: the text and the kind outlive the call.
        self.check(|minor| unsafe { (self.gss_import_name)(minor, &text, &kind, &mut name) })?;
        Ok(name)
    }

    /// Makes a call that fills a buffer. Returns the buffer's bytes and the major status.
    fn output(&self, call: impl FnOnce(Minor, *mut Buffer) -> u32) -> Result<(Vec<u8>, u32)> {
        let mut output = Buffer { length: 0, bytes: null() };
        let major = self.check(|minor| call(minor, &mut output));
        let bytes = self.take(output);
        Ok((bytes, major?))
    }

    /// Makes a call, and returns its major status unless that is an error.
    fn check(&self, call: impl FnOnce(Minor) -> u32) -> Result<u32> {
        let mut minor = 0;
        let major = call(&mut minor);
        if major >> 16 == 0 {
            return Ok(major);
        }
        // The minor status is Kerberos's own, and says more.
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        let mut text = Buffer { length: 0, bytes: null() };
        // SAFETY: the outputs outlive the call, and a null mechanism is the default one.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text) };
        bail!("{}", String::from_utf8_lossy(&self.take(text)))
    }

    /// Copies and frees a buffer that is empty or that the library has filled.
    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library has allocated `length` bytes, which are not used after they are released.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.bytes, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}
