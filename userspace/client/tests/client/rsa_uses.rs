//! RSA keys with a single use, through the raw operation. OpenSSL makes the blocks that must pass.

use crate::policy::on_each_backend;
use crate::support::{assert_fails, assert_refused, bytes, hsm, number, random_parts, Pair};
use fastrand::Rng;
use openssl::md::{Md, MdRef};
use openssl::pkey_ctx::PkeyCtx;
use openssl::rsa::Padding as Theirs;
use openssl::sign::RsaPssSaltlen;
use tinkey::{Error, Hash, Key, Oaep, Padding, Policy, Refusal, Scheme, Use};
use tinkey_core::gate::Gate;
use tinkey_core::padding::{self, is_message};
use tinkey_engine::ProcessGate;

fn only(pair: &Pair, allowed: Use) -> Key {
    pair.hsm.restrict(&pair.ours, &Policy::new().with_uses([allowed])).unwrap()
}

fn pair(rng: &mut Rng, prime_bits: [usize; 2]) -> Pair {
    Pair::new(&hsm(), &random_parts(rng, &prime_bits, &number(65537)))
}

fn md(hash: Hash) -> Md {
    Md::fetch(None, &hash.to_string(), None).unwrap()
}

/// OpenSSL's signature of `digest`: with PSS if it is given a length of salt.
fn their_signature(
    pair: &Pair,
    hash: &MdRef,
    digest: &[u8],
    salt: Option<RsaPssSaltlen>,
) -> Vec<u8> {
    let (mut context, mut signature) = (PkeyCtx::new(&pair.theirs).unwrap(), Vec::new());
    context.sign_init().unwrap();
    context.set_signature_md(hash).unwrap();
    if let Some(salt) = salt {
        context.set_rsa_padding(Theirs::PKCS1_PSS).unwrap();
        context.set_rsa_pss_saltlen(salt).unwrap();
    }
    context.sign_to_vec(digest, &mut signature).unwrap();
    signature
}

fn their_ciphertext(pair: &Pair, oaep: Option<(Hash, Hash, &[u8])>, message: &[u8]) -> Vec<u8> {
    let (mut context, mut ciphertext) = (PkeyCtx::new(&pair.theirs).unwrap(), Vec::new());
    context.encrypt_init().unwrap();
    if let Some((hash, mask_hash, label)) = oaep {
        context.set_rsa_padding(Theirs::PKCS1_OAEP).unwrap();
        context.set_rsa_oaep_md(&md(hash)).unwrap();
        context.set_rsa_mgf1_md(&md(mask_hash)).unwrap();
        if !label.is_empty() {
            context.set_rsa_oaep_label(label).unwrap();
        }
    }
    context.encrypt_to_vec(message, &mut ciphertext).unwrap();
    ciphertext
}

/// With 2049 bits, a PSS encoding is a byte shorter than the modulus.
#[test]
fn signatures_pass_a_key_that_signs_and_not_one_that_decrypts() {
    let rng = &mut Rng::with_seed(1);
    for pair in [[1024, 1024], [1025, 1024], [1026, 1024]].map(|bits| pair(rng, bits)) {
        let (signer, decrypter) = (only(&pair, Use::Sign), only(&pair, Use::Decrypt));
        for hash in Hash::ALL.iter().map(|&hash| md(hash)) {
            let digest = bytes(rng, hash.size());
            for salt in [None, Some(RsaPssSaltlen::custom(0)), Some(RsaPssSaltlen::DIGEST_LENGTH)] {
                let signature = their_signature(&pair, &hash, &digest, salt);
                let block = pair.encrypt_raw(&signature);
                assert_eq!(pair.hsm.sign(&signer, Scheme::RsaRaw, &block).unwrap(), signature);
                // OpenSSL's salt is random, so now and then a signature looks like a padded message.
                if !signature.starts_with(&[0, 2]) {
                    assert_refused(
                        pair.hsm.sign(&decrypter, Scheme::RsaRaw, &block),
                        Refusal::Padding,
                    );
                }
            }
        }
    }
}

#[test]
fn ciphertexts_pass_a_key_that_decrypts_and_not_one_that_signs() {
    let pair = pair(&mut Rng::with_seed(2), [1024, 1024]);
    let (signer, decrypter) = (only(&pair, Use::Sign), only(&pair, Use::Decrypt));
    let plain_oaep = Hash::ALL.iter().map(|&hash| Some((hash, hash, &b""[..])));
    for oaep in plain_oaep.chain([None]) {
        let ciphertext = their_ciphertext(&pair, oaep, b"secret");
        let padding = oaep.map_or(Padding::Pkcs1v15, |(hash, ..)| Padding::Oaep(Oaep::new(hash)));
        for hsm in on_each_backend(&pair.hsm) {
            assert_eq!(*hsm.decrypt(&decrypter, &padding, &ciphertext).unwrap(), b"secret");
            let block = hsm.decrypt(&decrypter, &Padding::None, &ciphertext).unwrap();
            assert_eq!(pair.encrypt_raw(&block), ciphertext);
            assert_refused(hsm.decrypt(&signer, &padding, &ciphertext), Refusal::Use);
            assert_refused(hsm.decrypt(&signer, &Padding::None, &ciphertext), Refusal::Encoding);
        }
    }

    // The raw operation cannot know a label or a second hash, but the client names them.
    let ciphertext = their_ciphertext(&pair, Some((Hash::Sha384, Hash::Sha1, b"label")), b"secret");
    let oaep = Oaep::new(Hash::Sha384).with_mask_hash(Hash::Sha1);
    let decrypt = |padding| pair.hsm.decrypt(&decrypter, &padding, &ciphertext);
    assert_eq!(*decrypt(Padding::Oaep(oaep.clone().with_label(&b"label"[..]))).unwrap(), b"secret");
    assert_fails!(decrypt(Padding::Oaep(oaep)), Error::Decryption);
    assert_refused(decrypt(Padding::None), Refusal::Padding);
}

/// Each of these would leave a caller enough freedom to fit a blinded ciphertext in.
#[test]
fn blocks_with_little_padding_do_not_pass_for_signatures() {
    let pair = pair(&mut Rng::with_seed(3), [1024, 1024]);
    let (signer, hsm) = (only(&pair, Use::Sign), &pair.hsm);
    hsm.sign(&signer, Scheme::Pkcs1v15Raw, &[7; 83]).unwrap();
    assert_refused(hsm.sign(&signer, Scheme::Pkcs1v15Raw, &[7; 84]), Refusal::Encoding);

    let block = |salt| {
        pair.encrypt_raw(&their_signature(
            &pair,
            Md::sha256(),
            &[7; 32],
            Some(RsaPssSaltlen::custom(salt)),
        ))
    };
    hsm.sign(&signer, Scheme::RsaRaw, &block(64)).unwrap();
    assert_refused(hsm.sign(&signer, Scheme::RsaRaw, &block(65)), Refusal::Encoding);
    // Once the module has the digest, it can see that the salt went into the hash.
    let longest = Scheme::PssWithSalt(Hash::Sha256, 256 - 32 - 2);
    signer.public_key().verify(longest, b"", &hsm.sign(&signer, longest, b"").unwrap()).unwrap();
}

#[test]
fn a_small_modulus_takes_a_shorter_payload() {
    let pair = Pair::small(&mut Rng::with_seed(6));
    let (signer, hsm) = (only(&pair, Use::Sign), &pair.hsm);
    hsm.sign(&signer, Scheme::Pkcs1v15Raw, &[7; 56]).unwrap();
    assert_refused(hsm.sign(&signer, Scheme::Pkcs1v15Raw, &[7; 57]), Refusal::Encoding);
    // Auditing alone takes nothing away.
    let audited = hsm.restrict(&pair.ours, &Policy::new().with_audit()).unwrap();
    hsm.sign(&audited, Scheme::Pkcs1v15(Hash::Sha512), b"").unwrap();
}

#[test]
fn no_changed_bit_of_the_padding_passes_for_a_signature() {
    let pair = Pair::small(&mut Rng::with_seed(4));
    let signer = only(&pair, Use::Sign);
    // The bytes that are not the caller's to choose: all but the DigestInfo, or all but the salt.
    for (salt, free) in [(None, 128 - 51..128), (Some(RsaPssSaltlen::custom(0)), 0..0)] {
        let block = pair.encrypt_raw(&their_signature(&pair, Md::sha256(), &[7; 32], salt));
        for bit in (0..8 * 128).filter(|bit| !free.contains(&(bit / 8))) {
            let mut changed = block.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            // A one among PSS's last 32 zeros only starts a longer salt.
            let starts_a_salt = free.is_empty() && bit % 8 == 0 && (62..94).contains(&(bit / 8));
            let result = pair.hsm.sign(&signer, Scheme::RsaRaw, &changed);
            assert_eq!(result.is_ok(), starts_a_salt, "bit {bit}");
        }
    }
}

#[test]
fn the_gate_and_the_client_agree_on_which_blocks_are_messages() {
    let (rng, mut valid) = (&mut Rng::with_seed(5), 0);
    let pair = Pair::small(rng);
    let label_digest = &openssl::sha::sha256(b"");
    for round in 0..4000 {
        let (oaep, padding, scheme) = match round % 2 {
            0 => (None, Padding::Pkcs1v15, padding::Scheme::Pkcs1v15),
            _ => (
                Some((Hash::Sha256, Hash::Sha256, &b""[..])),
                Padding::Oaep(Oaep::new(Hash::Sha256)),
                padding::Scheme::Oaep { label_digest, mask_hash: padding::Hash::Sha256 },
            ),
        };
        let length = rng.usize(..=if oaep.is_some() { 62 } else { 117 });
        let ciphertext = their_ciphertext(&pair, oaep, &vec![1; length]);
        let mut block = pair.hsm.decrypt(&pair.ours, &Padding::None, &ciphertext).unwrap().to_vec();
        if rng.u8(..4) > 0 {
            let place = [rng.usize(..12), rng.usize(..128), 127 - length][rng.usize(..3)];
            block[place] = [0, 1, 2, rng.u8(..)][rng.usize(..4)];
        }
        let is_valid = tinkey::rsa_encryption::decode(&padding, &mut block.clone()).is_ok();
        assert_eq!(is_message(ProcessGate::DIGEST, &block, scheme), is_valid, "{block:x?}");
        valid += usize::from(is_valid);
    }
    assert!((1000..3000).contains(&valid), "{valid}");
}
