//! The configuration file, the environment, and the unprotected engine's passphrase.

use crate::token::*;
use cryptoki_sys::*;
use std::env;

const WARNING: &str = "protects nothing";

#[test]
fn the_unprotected_engine_runs_only_when_asked_for_and_warns() {
    let token = Token::uninitialized();
    token.write("config", "store = 'store'\npassphrase-file = 'passphrase'");
    let session = initialize().unwrap();
    // There is no device here, or it holds another vault.
    assert!(session.sign(plain(CKM_RSA_PKCS), session.key("rsa"), b"data").is_err());
    let said = token.said();
    assert!(said.starts_with("tinkey: ") && !said.contains(WARNING), "{said}");
    finalize().unwrap();

    env::set_var("TINKEY_UNPROTECTED", "1");
    let session = initialize().unwrap();
    assert!(token.said().contains(WARNING));
    session.assert_signs(session.key("rsa"), b"data");
}

#[test]
fn the_environment_overrides_the_file() {
    let token = Token::uninitialized();
    token.write("config", "store = 'elsewhere'\npassphrase-file = 'nothing'");
    env::set_var("TINKEY_STORE", token.path("store"));
    env::set_var("TINKEY_PASSPHRASE_FILE", token.path("passphrase"));
    env::set_var("TINKEY_UNPROTECTED", "1");
    assert_eq!(initialize().unwrap().labels(), ["rsa"]);
}

#[test]
fn files_from_windows_work_and_keys_can_be_chosen() {
    let token = Token::uninitialized();
    ["shown", "hidden"].into_iter().for_each(|name| token.import(name, &RSA));
    let lines = [
        "\u{feff}store = 'store'",
        "unprotected = true",
        "passphrase-file = 'passphrase'",
        "keys = ['shown', 'absent']",
    ];
    token.write("config", lines.join("\r\n"));
    token.write("passphrase", format!("\u{feff}{PASSPHRASE}\r\n"));
    let session = initialize().unwrap();
    assert_eq!(session.labels(), ["shown"]);
    for kind in [CKA_LABEL, CKA_ID] {
        assert_eq!(session.find(&[bytes(kind, "hidden")]), []);
    }
}

#[test]
fn each_further_store_is_a_token_of_its_own() {
    let token = Token::uninitialized();
    tinkey::Store::new(token.path("second"))
        .init(PASSPHRASE.as_bytes(), tinkey::KdfCost::with_memory(1).unwrap())
        .unwrap();
    let first = "store = 'store'\nunprotected = true\npassphrase-file = 'passphrase'\n";
    token.write("config", format!("{first}[[token]]\nlabel = 'zwéi'\nstore = 'second'"));
    let (first, mut second, mut infos) =
        (initialize().unwrap(), Session(0), [CK_TOKEN_INFO::default(); 2]);
    (0..).zip(&mut infos).for_each(|(slot, info)| call!(C_GetTokenInfo(slot, info)).unwrap());
    assert!(
        infos[1].label.starts_with("zwéi ".as_bytes())
            && infos[0].serialNumber != infos[1].serialNumber
    );

    call!(C_OpenSession(
        1,
        CKF_SERIAL_SESSION | CKF_RW_SESSION,
        std::ptr::null_mut(),
        None,
        &mut second.0
    ))
    .unwrap();
    let note = second.create(&[number(CKA_CLASS, CKO_DATA), flag(CKA_TOKEN, true)]).unwrap();
    assert_eq!((second.find(&[]), first.find(&[]).len()), (vec![note], 2));
    assert_eq!(first.get(note, CKA_CLASS), Err(CKR_OBJECT_HANDLE_INVALID));
    first.log_in("").and(second.log_in("")).and(call!(C_CloseAllSessions(1))).unwrap();
    first.assert_signs(first.key("rsa"), b"data");
}

#[test]
fn bad_settings_are_named() {
    let token = Token::uninitialized();
    token.write("wrong", "wrong");
    for (config, cause) in [
        ("stor = 'store'", "unknown field `stor`"),
        ("store = /var/lib/tinkey", "line 1"),
        ("store = 'a'\n[[token]]\nlabel = 'tinkey'\nstore = 'b'", "two tokens have the label"),
        ("label = ''", "1 to 32 bytes"),
        ("backend = 'none'", "no backend \"none\""),
        ("store = 'store'\nunprotected = true\npassphrase-file = 'wrong'", "wrong passphrase"),
        ("store = 'store'\nunprotected = true\npassphrase-file = 'absent'", "absent: No such file"),
        (&"#".repeat((1 << 20) + 1), "larger than 1 MiB"),
    ] {
        token.write("config", config);
        assert_eq!(initialize(), Err(CKR_FUNCTION_FAILED));
        let said = token.said();
        assert!(said.contains(cause), "{said}");
    }
    env::set_var("TINKEY_PKCS11_CONFIG", token.path("absent"));
    assert_eq!(initialize(), Err(CKR_FUNCTION_FAILED));
}

#[test]
fn without_a_passphrase_file_the_pin_opens_the_vault() {
    let token = Token::uninitialized();
    token.write("config", "store = 'store'\nunprotected = true");
    let (session, mut info) = (initialize().unwrap(), CK_TOKEN_INFO::default());
    call!(C_GetTokenInfo(0, &mut info)).unwrap();
    let login = info.flags & (CKF_LOGIN_REQUIRED | CKF_PROTECTED_AUTHENTICATION_PATH);
    assert_eq!(login, CKF_LOGIN_REQUIRED);
    assert_eq!(session.log_in("1234"), Err(CKR_PIN_INCORRECT));
    assert!(session.labels().is_empty());
    session.log_in(PASSPHRASE).unwrap();
    let key = session.key("rsa");
    session.assert_signs(key, b"data");
    call!(C_Logout(session.0)).unwrap();
    assert_eq!(session.sign(plain(CKM_RSA_PKCS), key, b"data"), Err(CKR_KEY_HANDLE_INVALID));
}
