//! Requests for secret keys, each with OpenSSL's answer.

use openssl::cipher::Cipher;
use openssl::cipher_ctx::{CipherCtx, CipherCtxFlags};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm;
use tinkey_abi::{mode, operation};
use tinkey_core::descriptor::Sha2;
use tinkey_core::secret::Secret;
use tinkey_core::task::Code;

/// The initial values that RFC 3394 and RFC 5649 give key wrap.
pub const WRAP_IVS: [&[u8]; 2] = [&[0xa6; 8], &[0xa6, 0x59, 0x59, 0xa6]];

/// A request without its key, and its right output.
#[derive(Clone, Debug)]
pub struct Case {
    /// One of [`operation`].
    pub operation: u32,
    /// The input field.
    pub input: Vec<u8>,
    /// The output.
    pub answer: Vec<u8>,
}

/// An input field: the little-endian `header`, and then `parts`.
pub fn input(header: &[u32], parts: &[&[u8]]) -> Vec<u8> {
    header.iter().flat_map(|number| number.to_le_bytes()).chain(parts.concat()).collect()
}

/// The public part of a key, as docs/formats.md describes it.
pub fn public_part(secret: Secret, key: &[u8]) -> Vec<u8> {
    let (len, mut hashed) = ((key.len() as u16).to_le_bytes(), key.to_vec());
    hashed.resize(key.len().next_multiple_of(64), 0);
    hashed.extend([b"tinkey secret key", &[algorithm(secret)][..], &len].concat());
    [&len, &openssl::sha::sha512(&hashed)[..16]].concat()
}

/// The number of a type in key files.
pub fn algorithm(secret: Secret) -> u8 {
    match secret {
        Secret::Aes128 => 10,
        Secret::Aes256 => 11,
        Secret::Hmac => 12,
    }
}

fn context(key: &[u8], name: &str, iv: &[u8]) -> CipherCtx {
    let cipher = Cipher::fetch(None, &format!("AES-{}-{name}", 8 * key.len()), None).unwrap();
    let mut context = CipherCtx::new().unwrap();
    context.set_flags(CipherCtxFlags::FLAG_WRAP_ALLOW);
    context.encrypt_init(Some(&cipher), None, None).unwrap();
    if name == "GCM" {
        context.set_iv_length(iv.len()).unwrap();
    }
    context.encrypt_init(None, Some(key), Some(iv).filter(|iv| !iv.is_empty())).unwrap();
    context.set_padding(false);
    context
}

fn finish(context: &mut CipherCtx, text: &[u8]) -> Vec<u8> {
    let mut output = vec![0; text.len() + 32];
    let len = context.cipher_update(text, Some(&mut output)).unwrap();
    let more = context.cipher_final(&mut output[len..]).unwrap();
    output.truncate(len + more);
    output
}

/// The request that takes `plain` to `answer`, and the one that takes that back.
fn both_ways(operations: [u32; 2], start: &[u8], plain: &[u8], answer: Vec<u8>) -> [Case; 2] {
    let back =
        Case { operation: operations[1], input: [start, &answer].concat(), answer: plain.into() };
    [Case { operation: operations[0], input: [start, plain].concat(), answer }, back]
}

/// Encrypting and decrypting in a [`mode`] other than GCM.
pub fn cipher(key: &[u8], mode: u32, iv: &[u8], text: &[u8]) -> [Case; 2] {
    let name = match mode {
        mode::ECB => "ECB",
        mode::CBC => "CBC",
        _ => "CTR",
    };
    let start = input(&[mode, iv.len() as u32, 0, 0], &[iv]);
    let answer = finish(&mut context(key, name, iv), text);
    both_ways([operation::ENCRYPT, operation::DECRYPT], &start, text, answer)
}

/// Encrypting and decrypting with GCM.
pub fn gcm(key: &[u8], [nonce, aad, text]: [&[u8]; 3], tag_len: usize) -> [Case; 2] {
    let (mut context, mut tag) = (context(key, "GCM", nonce), vec![0; tag_len]);
    context.cipher_update(aad, None).unwrap();
    let ciphertext = finish(&mut context, text);
    context.tag(&mut tag).unwrap();
    let header = [mode::GCM, nonce.len() as u32, aad.len() as u32, tag_len as u32];
    let start = input(&header, &[nonce, aad]);
    both_ways([operation::ENCRYPT, operation::DECRYPT], &start, text, [ciphertext, tag].concat())
}

/// Wrapping and unwrapping. The length of `iv` chooses the RFC.
pub fn key_wrap(key: &[u8], iv: &[u8], data: &[u8]) -> [Case; 2] {
    let name = if iv.len() == 8 { "WRAP" } else { "WRAP-PAD" };
    let answer = finish(&mut context(key, name, iv), data);
    both_ways([operation::WRAP, operation::UNWRAP], &input(&[iv.len() as u32], &[iv]), data, answer)
}

/// Authenticating a message in one part.
pub fn mac(key: &[u8], code: Code, data: &[u8]) -> Case {
    let answer = match code {
        Code::Cmac => {
            let ciphers = [symm::Cipher::aes_128_cbc(), symm::Cipher::aes_256_cbc()];
            let key = PKey::cmac(&ciphers[key.len() / 32], key).unwrap();
            Signer::new_without_digest(&key).unwrap().sign_oneshot_to_vec(data)
        }
        Code::Hmac(hash) => {
            let digest = match hash {
                Sha2::Sha256 => MessageDigest::sha256(),
                Sha2::Sha384 => MessageDigest::sha384(),
                Sha2::Sha512 => MessageDigest::sha512(),
            };
            Signer::new(digest, &PKey::hmac(key).unwrap()).unwrap().sign_oneshot_to_vec(data)
        }
    };
    let input = input(&[code.number(), 0], &[data]);
    Case { operation: operation::MAC, input, answer: answer.unwrap() }
}

/// The codes that a type of key computes.
pub fn codes(secret: Secret) -> impl Iterator<Item = Code> {
    Code::ALL.into_iter().filter(move |&code| (code == Code::Cmac) == secret.is_aes())
}

/// Every operation that `key` can do, on `text`. That is whole blocks, and no longer than a wrapped key.
pub fn every_operation(secret: Secret, key: &[u8], text: &[u8]) -> Vec<Case> {
    let (iv, ragged) = (&text[1..17], &text[3..]);
    let mut cases: Vec<_> = codes(secret).map(|code| mac(key, code, ragged)).collect();
    if secret.is_aes() {
        let pairs = [
            gcm(key, [&iv[..12], &text[..20], ragged], 16),
            gcm(key, [iv, &[], iv], 12),
            cipher(key, mode::ECB, &[], text),
            cipher(key, mode::CBC, iv, text),
            cipher(key, mode::CTR, iv, ragged),
            key_wrap(key, WRAP_IVS[0], &text[..32]),
            key_wrap(key, WRAP_IVS[1], &text[..21]),
        ];
        cases.extend(pairs.into_iter().flatten());
    }
    cases
}
