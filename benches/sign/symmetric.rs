//! AES-256-GCM and HMAC-SHA256 on messages of 16 KiB. The peers expand their key once. Each ciphertext
//! goes to a buffer that is kept.

use crate::ours::engine_on;
use crate::{AWS_LC, LIBSECP256K1, OPENSSL};
use openssl::{cipher::Cipher, cipher_ctx::CipherCtx, sha::Sha256};
use std::os::unix::fs::FileExt;
use tinkey::{Gcm, Hash, KeyType, Mac, Mode, PrivateKey};
use tinkey_benches::{timer, Pace, Table, Timer};
use tinkey_core::descriptor::Sha2;
use tinkey_core::task::Code;
use tinkey_engine::Features;
use tinkey_oracle::secret;

const KEY: &[u8; 32] = b"a key that is only for measuring";
const NONCE: &[u8; 12] = b"not so fresh";
const TAG_LEN: usize = 16;
static MESSAGE: [u8; 16 << 10] = [0x5a; 16 << 10];

/// Does the work once. Its result is the start of the buffer, which it may replace.
type Operation = Box<dyn FnMut(&mut Vec<u8>)>;

#[derive(Clone, Copy)]
pub enum Work {
    Encrypt,
    Mac,
}

impl Work {
    pub const ALL: [Self; 2] = [Self::Encrypt, Self::Mac];

    pub fn name(self) -> &'static str {
        match self {
            Self::Encrypt => "aes256 encrypt",
            Self::Mac => "hmac mac",
        }
    }

    pub fn measure(self, table: &Table) -> Vec<f64> {
        let peer = |name: &str| match name {
            OPENSSL => Some(self.checked(self.openssl())),
            LIBSECP256K1 => None,
            #[cfg(feature = "aws-lc")]
            AWS_LC => Some(self.checked(self.aws_lc())),
            _ => unreachable!("{name} is no peer of a build without {AWS_LC}"),
        };
        table.row(self.name(), Pace::SHORT, |path| self.checked(self.ours(path)), peer)
    }

    fn checked(self, mut operation: Operation) -> Timer {
        let answer = match self {
            Self::Encrypt => secret::gcm(KEY, [NONCE, &[], &MESSAGE], TAG_LEN)[0].answer.clone(),
            Self::Mac => secret::mac(KEY, Code::Hmac(Sha2::Sha256), &MESSAGE).answer,
        };
        let mut output = vec![0; MESSAGE.len() + TAG_LEN];
        operation(&mut output);
        assert!(output.starts_with(&answer));
        timer(move || operation(&mut output))
    }

    fn ours(self, path: Features) -> Operation {
        let hsm = engine_on(path);
        let import =
            |key_type| hsm.import(&PrivateKey::from_secret(key_type, KEY).unwrap()).unwrap();
        let (aes, hmac) = (import(KeyType::Aes256), import(KeyType::Hmac));
        Box::new(move |output| match self {
            Self::Encrypt => {
                hsm.encrypt_aes_into(&aes, Mode::Gcm(Gcm::new(NONCE)), &MESSAGE, output).unwrap();
            }
            Self::Mac => *output = hsm.mac(&hmac, Mac::Hmac(Hash::Sha256), &MESSAGE).unwrap(),
        })
    }

    fn openssl(self) -> Operation {
        let mut cipher = CipherCtx::new().unwrap();
        cipher.encrypt_init(Some(Cipher::aes_256_gcm()), Some(KEY), None).unwrap();
        // Its HMAC does just this, but these bindings would have it look the hash up for each message.
        let keyed = [0x36, 0x5c].map(|pad| {
            let mut hasher = Sha256::new();
            KEY.iter().chain(&[0; 32]).for_each(|byte| hasher.update(&[byte ^ pad]));
            hasher
        });
        Box::new(move |output| match self {
            Self::Encrypt => {
                cipher.encrypt_init(None, None, Some(NONCE)).unwrap();
                cipher.cipher_update(&MESSAGE, Some(output)).unwrap();
                cipher.cipher_final(&mut []).unwrap();
                cipher.tag(&mut output[MESSAGE.len()..]).unwrap();
            }
            Self::Mac => {
                let [mut inner, mut outer] = keyed.clone();
                inner.update(&MESSAGE);
                outer.update(&inner.finish());
                output[..32].copy_from_slice(&outer.finish());
            }
        })
    }

    #[cfg(feature = "aws-lc")]
    fn aws_lc(self) -> Operation {
        use aws_lc_rs::aead::{Aad, LessSafeKey, Nonce, UnboundKey, AES_256_GCM};
        use aws_lc_rs::hmac;
        let aes = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, KEY).unwrap());
        let key = hmac::Key::new(hmac::HMAC_SHA256, KEY);
        Box::new(move |output| match self {
            // It encrypts only in place.
            Self::Encrypt => {
                let ((text, end), nonce) = (output.split_at_mut(MESSAGE.len()), Nonce::from(NONCE));
                text.copy_from_slice(&MESSAGE);
                let tag = aes.seal_in_place_separate_tag(nonce, Aad::empty(), text).unwrap();
                end.copy_from_slice(tag.as_ref());
            }
            Self::Mac => output[..32].copy_from_slice(hmac::sign(&key, &MESSAGE).as_ref()),
        })
    }
}

/// The engine makes no copy into the kernel or out of it. So this times the running kernel's own, with
/// a file in RAM: what a whole message takes beyond one byte.
pub fn report_copies() {
    let copy = |is_in: bool, len: usize| {
        let (file, mut buffer) = (tempfile::tempfile_in("/dev/shm").unwrap(), MESSAGE.to_vec());
        file.write_all_at(&buffer, 0).unwrap();
        timer(move || match is_in {
            true => file.write_all_at(&buffer[..len], 0).unwrap(),
            false => file.read_exact_at(&mut buffer[..len], 0).unwrap(),
        })
    };
    let [into, out] = [true, false].map(|is_in| {
        let rates = Pace::SHORT.measure(vec![copy(is_in, MESSAGE.len()), copy(is_in, 1)]);
        1e6 / rates[0].per_second() - 1e6 / rates[1].per_second()
    });
    println!("\nCopying 16 KiB takes {into:.2} µs into the kernel, and {out:.2} µs out of it.");
}
