//! Threads, `fork` and exit handlers.

use crate::token::*;
use cryptoki_sys::*;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{env, fs, thread};

/// Runs `body` in a child, and returns whether it passed. An alarm ends a child that hangs.
fn passes_in_child(body: impl FnOnce()) -> bool {
    let mut status = 0;
    // SAFETY: the child ends by `_exit`, and until then takes no lock that another thread may hold,
    // but for those under test.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(300);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    status == 0
}

#[test]
fn threads_share_one_key() {
    let (_token, session) = Token::start();
    let key = session.key("rsa");
    thread::scope(|scope| {
        for thread in 0..16 {
            scope.spawn(move || {
                let session = Session::open(0);
                assert_eq!(session.key("rsa"), key);
                (0..20).for_each(|i| session.assert_signs(key, &[thread, i]));
                call!(C_CloseSession(session.0)).unwrap();
            });
        }
    });
}

/// Holds one `C_Sign` still, by a fault on its data, until another thread has signed.
#[test]
fn a_signature_in_progress_holds_up_no_other() {
    static STALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn stall(_: i32) {
        STALLED.store(true, SeqCst);
        thread::sleep(std::time::Duration::from_millis(1));
    }
    let (_token, session) = Token::start();
    let key = session.key("rsa");
    // SAFETY: the page is the child's own, and is read only by the thread that the handler holds.
    assert!(passes_in_child(|| unsafe {
        libc::signal(libc::SIGSEGV, stall as *const () as usize);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_NONE, flags, -1, 0);
        let data = std::slice::from_raw_parts(page.cast(), 32);
        let stalled = thread::spawn(move || Session::open(0).sign(plain(CKM_RSA_PKCS), key, data));
        while !STALLED.load(SeqCst) {
            thread::yield_now();
        }
        session.assert_signs(key, b"meanwhile");
        libc::mprotect(page, 4096, libc::PROT_READ);
        assert_eq!(stalled.join().unwrap(), session.sign(plain(CKM_RSA_PKCS), key, &[0; 32]));
    }));
}

#[test]
fn each_pattern_after_fork_works_and_leaves_the_parent_alone() {
    let (_token, session) = Token::start();
    let key = session.key("rsa");
    session.assert_signs(key, b"before");
    let neither = || session.assert_signs(key, b"neither");
    let only_initialize = || {
        let own = initialize().unwrap();
        assert_eq!(initialize(), Err(CKR_CRYPTOKI_ALREADY_INITIALIZED));
        assert_eq!(session.log_in(""), Err(CKR_SESSION_HANDLE_INVALID));
        own.assert_signs(own.key("rsa"), b"only initialize");
    };
    let both = || {
        finalize().unwrap();
        let own = initialize().unwrap();
        own.assert_signs(own.key("rsa"), b"both");
    };

    // Other threads keep the library's lock busy, so that forks come while it is taken.
    let done = AtomicBool::new(false);
    let passed = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                call!(C_CloseSession(Session::open(0).0)).unwrap();
            }
        });
        let patterns: [&dyn Fn(); 3] = [&neither, &only_initialize, &both];
        let passed = patterns.map(|pattern| (0..10).all(|_| passes_in_child(pattern)));
        done.store(true, SeqCst);
        passed
    });
    assert_eq!(passed, [true; 3]);
    assert!(
        !passes_in_child(|| assert_eq!(session.key("rsa"), 0)),
        "a failing child went unnoticed"
    );
    session.assert_signs(key, b"after");
}

#[test]
fn a_worker_that_loses_its_environment_keeps_the_settings() {
    let (token, _) = Token::start();
    fs::remove_file(token.path("passphrase")).unwrap();
    assert!(passes_in_child(|| {
        env::remove_var("TINKEY_PKCS11_CONFIG");
        let own = initialize().unwrap();
        own.assert_signs(own.key("rsa"), b"in a worker");
    }));
}

#[test]
fn an_exit_handler_can_finalize() {
    extern "C" fn at_exit() {
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(finalize().is_err().into()) }
    }
    let (_token, session) = Token::start();
    assert!(passes_in_child(|| {
        session.assert_signs(session.key("rsa"), b"last words");
        // SAFETY: the handler ends the child before any of the parent's handlers can run.
        unsafe {
            libc::atexit(at_exit);
            libc::exit(2)
        }
    }));
}
