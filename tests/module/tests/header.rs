//! Has the C compiler confirm that `ffi/tinkey.h` agrees with `ffi/abi`.

use std::io::Write;
use std::mem::{offset_of, size_of_val};
use std::process::{Command, Stdio};
use tinkey_abi::{self as abi, backend, cpu_path, hash, mac, mode, obstacle, operation, policy};
use tinkey_abi::{protection, refusal, uses};

const HEADER: &str = include_str!("../../../ffi/tinkey.h");
const CRATE: &str = include_str!("../../../ffi/abi/src/lib.rs");

/// A C expression, and the value that Rust gives it.
type Fact = (String, u64);

macro_rules! constants {
    ($($module:ident as $prefix:literal: $($name:ident)*;)*) => {
        vec![$($((format!("TINKEY_{}{}", $prefix, stringify!($name)), $module::$name as u64),)*)*]
    };
}

macro_rules! layout {
    ($rust:ident as $c:literal: $($field:ident)*) => {{
        // The pattern has no `..`, so that a new field must be listed.
        let abi::$rust { $($field),* } = Default::default();
        vec![
            (format!("sizeof(struct {})", $c), size_of::<abi::$rust>() as u64),
            $(
                (
                    format!("offsetof(struct {}, {})", $c, stringify!($field)),
                    offset_of!(abi::$rust, $field) as u64,
                ),
                (
                    format!("sizeof(((struct {} *)0)->{})", $c, stringify!($field)),
                    size_of_val(&$field) as u64,
                ),
            )*
        ]
    }};
}

fn constants() -> Vec<Fact> {
    constants! {
        abi as "": VERSION MAX_KEY MAX_INPUT MAX_MESSAGE MAX_OUTPUT MAX_PRINCIPALS MAX_REVOKED;
        abi as "": IOC_STATUS IOC_UNLOCK IOC_LOCK IOC_REQUEST IOC_REWRAP IOC_CPU_PATH;
        abi as "": IOC_BREAKPOINT_USER IOC_OBSERVE IOC_REVOKE IOC_UNLOCK_STORE IOC_COUNTERS;
        abi as "": MAX_CHALLENGE_SECONDS IOC_CHALLENGE IOC_ANSWER;
        cpu_path as "CPU_PATH_": BASELINE SHA VAES AVX512;
        abi as "": MAX_TEXT MAX_AAD MAX_GCM_NONCE MAX_WRAPPED MAX_HMAC_KEY MAX_MLDSA_SIGNATURE;
        operation as "OPERATION_": ENCRYPT DECRYPT MAC WRAP UNWRAP MLDSA_SIGN DECAPSULATE;
        mode as "MODE_": ECB CBC CTR GCM;
        mac as "MAC_":
            CMAC HMAC_SHA256 HMAC_SHA384 HMAC_SHA512 AFTER_STATE UNFINISHED STATE_LEN PART_UNIT;
        operation as "OPERATION_": IMPORT GENERATE RSA_PRIVATE ECDSA_SIGN EDDSA_SIGN DERIVE;
        operation as "OPERATION_":
            IMPORT_WITH_POLICY GENERATE_WITH_POLICY RESTRICT RSA_SIGN RSA_DECRYPT CHECK;
        uses as "USE_": SIGN DECRYPT DERIVE ENCRYPT MAC WRAP UNWRAP;
        policy as "POLICY_": AUDIT;
        hash as "HASH_": SHA1 SHA224 SHA256 SHA384 SHA512 SHA512_224 SHA512_256;
        refusal as "REFUSAL_": USE USER EXPIRED REVOKED ENCODING WIDER PRIVILEGE;
        backend as "BACKEND_": REGISTER TSX COPKER;
        obstacle as "OBSTACLE_": NO_RTM TAA NO_COMMIT NOT_ENABLED HYPERVISOR SMT NOT_WRITE_BACK;
        protection as "PROTECTION_":
            LOG_GUARD BREAKPOINT_SLOTS NMI_SCRUB CPU_HOTPLUG SUSPEND_LOCK REBOOT_LOCK
            PEBS_GUARD CONSTANT_TIME SHALLOW_IDLE;
    }
}

fn c_agrees(facts: &[Fact]) -> Result<(), String> {
    let mut source = format!("#include <stddef.h>\n{HEADER}");
    for (expression, value) in facts {
        source += &format!("_Static_assert({expression} == {value}, \"{expression}\");\n");
    }
    let mut cc = Command::new("cc")
        .args(["-xc", "-std=c11", "-Wall", "-Wpadded", "-Werror", "-fsyntax-only", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = cc.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn constants_and_layouts_agree() {
    let facts = [
        constants(),
        layout!(Status as "tinkey_status": version unlocked cpus_online cpus_with_key protections
            backends vault abandoned_slices obstacles tsx_aborts tsx_commits reserved),
        layout!(Unlock as "tinkey_unlock": version reserved master_key vault),
        layout!(Revocations as "tinkey_revocations": version count fingerprints reserved),
        layout!(UnlockStore as "tinkey_unlock_store": unlock revoked),
        layout!(Point as "tinkey_point": x y),
        layout!(Slot as "tinkey_slot": vault point ciphertext),
        layout!(Challenge as "tinkey_challenge": version seconds slot x),
        layout!(Answer as "tinkey_answer": version reserved slot point revoked),
        layout!(Counters as "tinkey_counters": version auditing revoked_keys requests errors refusals),
        layout!(Request as "tinkey_request": version operation backend key_len input_len output_len
            key input output progress reserved),
        layout!(Rewrap as "tinkey_rewrap": version backend key_len output_len key output master_key
            new_master_key new_vault reserved),
        layout!(Observation as "tinkey_observation": version cpu_path reader_cpu reserved request
            readings),
        layout!(Readings as "tinkey_readings": slices longest_slice secret_begin secret_end sweeps
            sightings conflicts commits),
    ];
    c_agrees(&facts.concat()).unwrap_or_else(|errors| panic!("{errors}"));
    assert!(c_agrees(&[("TINKEY_VERSION".into(), 0)]).is_err(), "the control must fail");
}

#[test]
fn no_constant_is_left_out() {
    // Error numbers are Linux's own, so the header does not repeat them.
    let (rust, _) = CRATE.split_once("pub mod errno").unwrap();
    let functions = rust.matches("pub const fn ").count();
    assert_eq!(rust.matches("pub const ").count() - functions, constants().len());
    assert_eq!(HEADER.matches("#define TINKEY_").count() - 1, constants().len());
}
