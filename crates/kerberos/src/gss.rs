//! The few calls of MIT's GSSAPI library that Heddle needs (RFC 2744). All of the crate's unsafe code is here.
//!
//! Each handle has one owner, which releases it. The library copies what it is lent before a call returns, and lets a
//! handle move between threads.

#![expect(unsafe_code, reason = "it calls a C library")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use crate::Error;

const LIBRARY: &str = "libgssapi_krb5.so.2";

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const GENERAL_STATUS: c_int = 1;
const MECHANISM_STATUS: c_int = 2;
const UNSPECIFIED_FAILURE: u32 = 13 << 16;
const INDEFINITE: u32 = u32::MAX;
/// Mutual authentication, detection of repeats and of gaps, privacy and integrity.
const WANTED_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const ANONYMOUS_FLAG: u32 = 64;

const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// What Windows calls the same mechanism.
const WINDOWS_KERBEROS: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

type Handle = *mut c_void;

#[repr(C)]
struct Oid(u32, *const u8);

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self(bytes.len() as u32, bytes.as_ptr())
    }
}

/// A C array: its length and its start.
#[repr(C)]
struct Lent<'a, T>(usize, *const T, PhantomData<&'a T>);

fn lent<T>(items: &[T]) -> Lent<'_, T> {
    Lent(items.len(), items.as_ptr(), PhantomData)
}

#[repr(C)]
struct StoreEntry(*const c_char, *const c_char);

#[repr(C)]
struct Store(u32, *const StoreEntry);

/// Bytes that the library has allocated.
#[repr(C)]
struct Buffer(usize, *mut u8);

impl Buffer {
    fn empty() -> Self {
        Self(0, null_mut())
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the library has set the length and the start together, and they stay valid until the drop.
        if self.1.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.1, self.0) } }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Ok(library) = library() {
            // SAFETY: it is empty or the library's, and is not used again.
            unsafe { (library.gss_release_buffer)(&mut 0, self) };
        }
    }
}

/// Each function takes a place for its minor status first, and returns its major status.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)+) => {
        struct Library {
            $($name: unsafe extern "C" fn(&mut u32, $($argument),*) -> u32,)+
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library has no harmful initializers, these are its functions' types, and it is never unloaded.
            unsafe {
                let loaded = libloading::Library::new(LIBRARY)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)+ _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_release_buffer(&mut Buffer);
    gss_display_status(u32, c_int, *const Oid, &mut u32, &mut Buffer);
    gss_import_name(&Lent<u8>, &Oid, &mut Handle);
    gss_canonicalize_name(Handle, &Oid, &mut Handle);
    gss_display_name(Handle, &mut Buffer, *mut c_void);
    gss_release_name(&mut Handle);
    gss_acquire_cred_from(Handle, u32, &Lent<Oid>, c_int, &Store, &mut Handle, *mut c_void, *mut u32);
    gss_release_cred(&mut Handle);
    gss_init_sec_context(
        Handle, &mut Handle, Handle, &Oid, u32, u32, *const c_void, &Lent<u8>, *mut c_void, &mut Buffer, *mut u32, *mut u32
    );
    gss_accept_sec_context(
        &mut Handle, Handle, &Lent<u8>, *const c_void, &mut Handle, &mut *const Oid, &mut Buffer, &mut u32, *mut u32,
        *mut Handle
    );
    gss_delete_sec_context(&mut Handle, *mut Buffer);
    gss_wrap(Handle, c_int, u32, &Lent<u8>, &mut c_int, &mut Buffer);
    gss_unwrap(Handle, &Lent<u8>, &mut Buffer, &mut c_int, *mut u32);
}

fn library() -> Result<&'static Library, Error> {
    static LOADED: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(load);
    LOADED.as_ref().map_err(|error| {
        Error(format!("Kerberos needs MIT's {LIBRARY} (the package libgssapi-krb5-2 or krb5-libs): {error}"))
    })
}

/// Makes one call, and gives true if it has completed and false if it needs the peer's next token.
fn call(function: impl FnOnce(&Library, &mut u32) -> u32) -> Result<bool, Error> {
    let (library, mut minor) = (library()?, 0);
    let text = |status, kind| {
        let mut text = Buffer::empty();
        // SAFETY: no mechanism need be named, and the other pointers are references.
        unsafe { (library.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text) };
        String::from_utf8_lossy(text.bytes()).replace(char::is_control, "")
    };
    match function(library, &mut minor) {
        COMPLETE => Ok(true),
        CONTINUE_NEEDED => Ok(false),
        UNSPECIFIED_FAILURE => Err(Error(text(minor, MECHANISM_STATUS))),
        major if minor == 0 => Err(Error(text(major, GENERAL_STATUS))),
        major => Err(Error(format!("{}: {}", text(major, GENERAL_STATUS), text(minor, MECHANISM_STATUS)))),
    }
}

pub(crate) struct Name(Handle);

impl Name {
    /// `user@REALM` or `service/host@REALM`, with or without the realm.
    pub fn principal(text: &str) -> Result<Self, Error> {
        Self::import(text, PRINCIPAL_NAME)
    }

    /// `service@host`, or a bare service for that of any host.
    pub fn service(text: &str) -> Result<Self, Error> {
        Self::import(text, SERVICE_NAME)
    }

    fn import(text: &str, kind: &'static [u8]) -> Result<Self, Error> {
        let (mut name, text, kind) = (Self(null_mut()), lent(text.as_bytes()), Oid::of(kind));
        // SAFETY: all pointers are references.
        call(|library, minor| unsafe { (library.gss_import_name)(minor, &text, &kind, &mut name.0) })?;
        Ok(name)
    }

    /// The principal, with its realm.
    pub fn completed(&self) -> Result<String, Error> {
        let (mut full, mechanism) = (Self(null_mut()), Oid::of(KERBEROS));
        // SAFETY: the name is live.
        call(|library, minor| unsafe { (library.gss_canonicalize_name)(minor, self.0, &mechanism, &mut full.0) })?;
        full.text()
    }

    fn text(&self) -> Result<String, Error> {
        let mut text = Buffer::empty();
        // SAFETY: the name is live or null, which is an error, and its type need not be asked for.
        call(|library, minor| unsafe { (library.gss_display_name)(minor, self.0, &mut text, null_mut()) })?;
        String::from_utf8(text.bytes().to_vec()).map_err(|_| Error("the principal's name is not UTF-8".to_owned()))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: it is live or null, and is not used again.
        call(|library, minor| unsafe { (library.gss_release_name)(minor, &mut self.0) }).ok();
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Usage {
    Initiate = 1,
    Accept = 2,
}

#[derive(Clone, Copy)]
pub(crate) enum Mechanism {
    Kerberos,
    /// Kerberos inside SPNEGO. An acceptor takes it bare too, as Hadoop's web clients send it.
    Spnego,
}

pub(crate) struct Credential(Handle);

impl Credential {
    /// The ticket in the default cache.
    pub fn of_user() -> Result<Self, Error> {
        Self::acquire(&Name(null_mut()), Usage::Initiate, Mechanism::Kerberos, &[])
    }

    /// `places` say where keys and tickets are kept, such as `keytab` and its path.
    pub fn acquire(name: &Name, usage: Usage, mechanism: Mechanism, places: &[(&CStr, &str)]) -> Result<Self, Error> {
        let values: Result<Vec<_>, _> = places.iter().map(|(_, value)| CString::new(*value)).collect();
        let values = values.map_err(|error| Error(error.to_string()))?;
        let entries = places.iter().zip(&values).map(|((key, _), value)| StoreEntry(key.as_ptr(), value.as_ptr()));
        let entries: Vec<_> = entries.collect();
        let store = Store(entries.len() as u32, entries.as_ptr());
        let all = [Oid::of(KERBEROS), Oid::of(SPNEGO)];
        let mechanisms = lent(if matches!(mechanism, Mechanism::Spnego) { &all[..] } else { &all[..1] });
        let mut credential = Self(null_mut());
        // SAFETY: the name is live or null for the default one, the store's texts outlive the call, and the last two
        // results are optional.
        call(|library, minor| unsafe {
            let (acquire, usage, out) = (library.gss_acquire_cred_from, usage as c_int, &mut credential.0);
            acquire(minor, name.0, INDEFINITE, &mechanisms, usage, &store, out, null_mut(), null_mut())
        })?;
        Ok(credential)
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        // SAFETY: it is live or null, and is not used again.
        call(|library, minor| unsafe { (library.gss_release_cred)(minor, &mut self.0) }).ok();
    }
}

/// One end of a conversation. Once it is established it wraps and unwraps messages, which does not block.
pub struct Context {
    handle: Handle,
    credential: Credential,
    /// Whom an initiator calls, and how.
    target: Option<(Name, Mechanism)>,
    is_established: bool,
    caller: Option<String>,
}

// SAFETY: the handles are this value's alone, and the library ties none to a thread.
unsafe impl Send for Context {}

impl Context {
    /// With no credential it uses the ticket in the default cache.
    pub(crate) fn initiating(credential: Option<Credential>, target: Name, mechanism: Mechanism) -> Self {
        let mut context = Self::accepting(credential.unwrap_or_else(|| Credential(null_mut())));
        context.target = Some((target, mechanism));
        context
    }

    pub(crate) fn accepting(credential: Credential) -> Self {
        Self { handle: null_mut(), credential, target: None, is_established: false, caller: None }
    }

    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// The principal that an acceptor has established.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// Takes the peer's token, which is empty at an initiator's first step, and gives the next for the peer, if any.
    pub fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, Error> {
        let Some((target, mechanism)) = &self.target else { return self.accept(token) };
        let mechanism = Oid::of(if matches!(mechanism, Mechanism::Spnego) { SPNEGO } else { KERBEROS });
        let (token, mut answer) = (lent(token), Buffer::empty());
        // SAFETY: the handles are live or null for a new context or the default credential, and what is null is optional.
        self.is_established = call(|library, minor| unsafe {
            (library.gss_init_sec_context)(
                minor,
                self.credential.0,
                &mut self.handle,
                target.0,
                &mechanism,
                WANTED_FLAGS,
                0,
                null(),
                &token,
                null_mut(),
                &mut answer,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(answer.bytes().to_vec())
    }

    fn accept(&mut self, token: &[u8]) -> Result<Vec<u8>, Error> {
        let (token, mut answer) = (lent(token), Buffer::empty());
        let (mut caller, mut mechanism, mut flags) = (Name(null_mut()), null(), 0);
        // SAFETY: the handles are live or null for a new context, and what else is null is optional.
        let is_complete = call(|library, minor| unsafe {
            (library.gss_accept_sec_context)(
                minor,
                &mut self.handle,
                self.credential.0,
                &token,
                null(),
                &mut caller.0,
                &mut mechanism,
                &mut answer,
                &mut flags,
                null_mut(),
                null_mut(),
            )
        })?;
        if is_complete {
            // SAFETY: it is null or points to the library's constant identifier of a mechanism.
            let mechanism = unsafe { mechanism.as_ref().map(|oid| std::slice::from_raw_parts(oid.1, oid.0 as usize)) };
            // SPNEGO may settle on any mechanism that the machine has, such as NTLM.
            if !matches!(mechanism, Some(KERBEROS | WINDOWS_KERBEROS)) || flags & ANONYMOUS_FLAG != 0 {
                return Err(Error("the caller is anonymous, or did not use Kerberos".to_owned()));
            }
            (self.caller, self.is_established) = (Some(caller.text()?), true);
        }
        Ok(answer.bytes().to_vec())
    }

    /// Signs a message, and encrypts it if it is `private`.
    pub fn wrap(&mut self, message: &[u8], private: bool) -> Result<Vec<u8>, Error> {
        let (message, mut encrypted, mut wrapped) = (lent(message), 0, Buffer::empty());
        // SAFETY: the context is live or null, which is an error.
        call(|library, minor| unsafe {
            (library.gss_wrap)(minor, self.handle, private.into(), 0, &message, &mut encrypted, &mut wrapped)
        })?;
        checked(&wrapped, private, encrypted)
    }

    /// Refuses a message that is changed, repeated, out of order, or not encrypted though it must be `private`.
    pub fn unwrap(&mut self, wrapped: &[u8], private: bool) -> Result<Vec<u8>, Error> {
        let (wrapped, mut encrypted, mut message) = (lent(wrapped), 0, Buffer::empty());
        // SAFETY: the context is live or null, which is an error, and the last result is optional.
        call(|library, minor| unsafe {
            (library.gss_unwrap)(minor, self.handle, &wrapped, &mut message, &mut encrypted, null_mut())
        })?;
        checked(&message, private, encrypted)
    }
}

fn checked(buffer: &Buffer, private: bool, encrypted: c_int) -> Result<Vec<u8>, Error> {
    if private && encrypted == 0 {
        return Err(Error("a message is not encrypted, though privacy was agreed".to_owned()));
    }
    Ok(buffer.bytes().to_vec())
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: it is live and is not used again, and no farewell token need be asked for.
            call(|library, minor| unsafe { (library.gss_delete_sec_context)(minor, &mut self.handle, null_mut()) })
                .ok();
        }
    }
}
