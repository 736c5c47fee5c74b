//! Each rule of a policy, on every backend's code, and format 2 against docs/formats.md.

use crate::formats::{fixture, fixture_hsm, hsm_of, unwrap_in, PASSPHRASE, SCHEME};
use crate::rekey::copy_of;
use crate::support::{assert_fails, assert_refused, hsm};
use fastrand::Rng;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tinkey::{
    Backend, Error, Hash, Hsm, Key, KeyType, Origin, Policy, Refusal, Scheme, Store, Use,
};

pub const ECDSA: Scheme = Scheme::Ecdsa(Hash::Sha256);
const HOUR: Duration = Duration::from_secs(3600);
/// An ID that no test runs under.
const STRANGER: u32 = 4_000_000_000;

pub fn fixture_2() -> Store {
    Store::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v2"))
}

pub fn on_each_backend(hsm: &Hsm) -> impl Iterator<Item = Hsm> + '_ {
    Backend::ALL.iter().map(|&backend| hsm.clone().with_backend(backend).unwrap())
}

fn p256(hsm: &Hsm, policy: Policy) -> Key {
    hsm.generate_with_policy(KeyType::P256, &policy, None).unwrap()
}

/// Does with `key` the first thing that its policy allows.
fn use_key(hsm: &Hsm, key: &Key) -> tinkey::Result<Vec<u8>> {
    if key.policy().allows(Use::Sign) {
        return hsm.sign(key, key.public_key().key_type().scheme(Hash::Sha256)?, PASSPHRASE);
    }
    hsm.derive(key, key.public_key()).map(|secret| secret.to_vec())
}

#[test]
fn a_key_does_only_what_it_is_allowed() {
    let maker = hsm();
    let [signer, deriver] =
        [Use::Sign, Use::Derive].map(|only| p256(&maker, Policy::new().with_uses([only])));
    for hsm in on_each_backend(&maker) {
        hsm.sign(&signer, ECDSA, b"").unwrap();
        hsm.derive(&deriver, signer.public_key()).unwrap();
        assert_refused(hsm.derive(&signer, deriver.public_key()), Refusal::Use);
        assert_refused(hsm.sign(&deriver, ECDSA, b""), Refusal::Use);
    }
}

#[test]
fn a_key_serves_only_those_whom_it_names() {
    let (maker, me) = (hsm(), tempfile::tempfile().unwrap().metadata().unwrap());
    let strangers = Policy::new().with_user(STRANGER).with_group(STRANGER);
    let [theirs, by_user, by_group] =
        [strangers.clone(), strangers.clone().with_user(me.uid()), strangers.with_group(me.gid())]
            .map(|policy| p256(&maker, policy));
    for hsm in on_each_backend(&maker) {
        assert_refused(use_key(&hsm, &theirs), Refusal::User);
        assert_refused(hsm.check(&theirs), Refusal::User);
        use_key(&hsm, &by_user).and(use_key(&hsm, &by_group)).unwrap();
    }
}

#[test]
fn a_key_ends_at_its_end_date() {
    let (maker, now) = (hsm(), SystemTime::now());
    let [past, future] =
        [now - HOUR, now + HOUR].map(|end| p256(&maker, Policy::new().with_not_after(end)));
    for hsm in on_each_backend(&maker) {
        assert_refused(use_key(&hsm, &past), Refusal::Expired);
        use_key(&hsm, &future).unwrap();
    }
    assert_refused(maker.restrict(&past, &Policy::new().with_audit()), Refusal::Expired);
}

#[test]
fn a_policy_that_cannot_be_met_is_refused() {
    let generate = |policy| hsm().generate_with_policy(KeyType::Ed25519, &policy, None);
    assert_fails!(generate(Policy::new().with_uses([Use::Derive])), Error::WrongKeyType { .. });
    assert_fails!(generate(Policy::new().with_uses([])), Error::NoUse);
    let crowd = |count| (0..count).fold(Policy::new(), Policy::with_user);
    assert_fails!(generate(crowd(17)), Error::TooManyPrincipals);
    assert_eq!(generate(crowd(16)).unwrap().policy().users().len(), 16);
}

/// The model: a policy is the set of all cases that it allows, and a narrower one is a subset.
#[test]
fn restricting_succeeds_exactly_if_nothing_new_is_allowed() {
    let (mut rng, hsm, now) = (Rng::with_seed(16), hsm(), SystemTime::now());
    let me = tempfile::tempfile().unwrap().metadata().unwrap().uid();
    let mut random_policy = || {
        let uses = [&[Use::Sign][..], &[Use::Derive], &[Use::Sign, Use::Derive]][rng.usize(..3)];
        let mut policy = Policy::new().with_uses(uses.iter().copied()).with_user(me);
        policy =
            (1..3).filter(|_| rng.bool()).fold(policy, |policy, n| policy.with_user(STRANGER + n));
        policy =
            (1..3).filter(|_| rng.bool()).fold(policy, |policy, n| policy.with_group(STRANGER + n));
        policy.with_not_after(now + HOUR * rng.u32(1..4))
    };
    let cases = |policy: &Policy| -> Vec<String> {
        let who = [("user", policy.users()), ("group", policy.groups())];
        let who =
            who.iter().flat_map(|(kind, ids)| ids.iter().map(move |id| format!("{kind} {id}")));
        let hours = (0..4).filter(|&hour| now + HOUR * hour < policy.not_after().unwrap());
        let mut cases = Vec::new();
        for who in who {
            for own in policy.uses().unwrap() {
                cases.extend(hours.clone().map(|hour| format!("{who} {own} {hour}")));
            }
        }
        cases
    };
    let mut narrowed = 0;
    for _ in 0..500 {
        let (old, new) = (random_policy(), random_policy());
        let result = hsm.restrict(&p256(&hsm, old.clone()), &new);
        if cases(&new).iter().all(|case| cases(&old).contains(case)) {
            assert_eq!(result.unwrap().policy(), &new);
            narrowed += 1;
        } else {
            assert_refused(result, Refusal::Wider);
        }
    }
    assert!((20..480).contains(&narrowed), "{narrowed}");
}

#[test]
fn restricting_keeps_the_key_its_history_and_the_rules_that_are_not_given() {
    let (hsm, end) = (fixture_hsm(), UNIX_EPOCH + Duration::from_secs(1 << 33));
    let before = SystemTime::now() - Duration::from_secs(1);
    let key = p256(&hsm, Policy::new().with_audit().with_not_after(end));
    assert!((before..=SystemTime::now()).contains(&key.created().unwrap()));
    assert!(key.origin() == Origin::Generated && key.was_generated_unprotected());
    let narrow = hsm.restrict(&key, &Policy::new().with_uses([Use::Sign])).unwrap();
    assert_eq!(narrow.policy(), &key.policy().clone().with_uses([Use::Sign]));
    let identity =
        |key: &Key| (key.fingerprint(), key.origin(), key.created(), unwrap_in(&fixture(), key));
    assert_eq!(identity(&narrow), identity(&key));

    for name in fixture().names().unwrap() {
        let old = fixture().key(&name).unwrap();
        let new = hsm.restrict(&old, &Policy::new().with_audit()).unwrap();
        assert_eq!((old.format(), new.format(), new.origin()), (1, 2, Origin::Unknown));
        assert_eq!(identity(&new), identity(&old));
        use_key(&hsm, &new).unwrap();
    }
}

/// No such key does anything, so none does more than the authentic one.
#[test]
fn any_changed_bit_of_the_terms_ends_a_key_on_every_backend() {
    let (maker, me) = (hsm(), tempfile::tempfile().unwrap().metadata().unwrap().uid());
    let policy =
        Policy::new().with_uses([Use::Sign]).with_user(me).with_group(STRANGER).with_audit();
    let key = p256(&maker, policy.with_not_after(SystemTime::now() + HOUR));
    let terms = 38 + 65..key.as_bytes().len() - 64 - 16;
    let mut parsed = 0;
    for bit in (8 * 6..8 * 7).chain(8 * terms.start..8 * terms.end) {
        let mut bytes = key.as_bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let Ok(changed) = Key::from_bytes(&bytes) else { continue };
        parsed += 1;
        assert_fails!(maker.check(&changed), Error::DamagedKey(_));
        assert!(maker.restrict(&changed, &Policy::new()).is_err(), "bit {bit}");
        for hsm in on_each_backend(&maker) {
            assert_fails!(use_key(&hsm, &changed), Error::DamagedKey(_) | Error::Refused { .. });
        }
    }
    assert!(parsed > 8 * 24, "{parsed}");

    let mut downgraded = key.as_bytes().to_vec();
    downgraded.drain(terms);
    downgraded[6] = 1;
    assert_fails!(use_key(&maker, &Key::from_bytes(&downgraded).unwrap()), Error::DamagedKey(_));
}

#[test]
fn the_longest_terms_fit_with_the_longest_message() {
    let (maker, me) = (hsm(), tempfile::tempfile().unwrap().metadata().unwrap().uid());
    let policy = (1..16).fold(Policy::new().with_user(me), Policy::with_group);
    let key = maker.generate_with_policy(KeyType::Ed25519, &policy, None).unwrap();
    for hsm in on_each_backend(&maker) {
        let signature = hsm.sign(&key, Scheme::Ed25519, &[7; 4096]).unwrap();
        key.public_key().verify(Scheme::Ed25519, &[7; 4096], &signature).unwrap();
    }
    let widest = fixture_hsm().restrict(&fixture().key("rsa4096").unwrap(), &policy).unwrap();
    for hsm in on_each_backend(&fixture_hsm()) {
        assert_eq!(
            use_key(&hsm, &widest).unwrap(),
            fs::read(fixture().dir().join("rsa4096.sig")).unwrap()
        );
    }
}

#[test]
fn terms_are_laid_out_as_documented() {
    let key = fixture_2().key("others").unwrap();
    let created = key.created().unwrap().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let ids = [4_000_000_001u32, 4_000_000_002, 4_000_000_003].map(u32::to_le_bytes).concat();
    let terms = [
        &[2][..],
        &created.to_le_bytes(),
        &[0b101, 1, 2, 1],
        &32_503_679_999u64.to_le_bytes(),
        &ids,
    ];
    let bytes = key.as_bytes();
    assert_eq!((bytes[6], &bytes[38 + 65..bytes.len() - 64 - 16]), (2, &terms.concat()[..]));
    assert_eq!(unwrap_in(&fixture_2(), &key).len(), 64);
}

fn assert_keeps_the_fixtures_rules(store: &Store) {
    let (hsm, key) = (hsm_of(store), |name| store.key(name).unwrap());
    let file = |name: &str| fs::read(fixture_2().dir().join(name)).unwrap();
    assert_eq!(use_key(&hsm, &key("signer")).unwrap(), file("signer.sig"));
    assert_eq!(use_key(&hsm, &key("audited")).unwrap(), file("audited.sig"));
    assert_eq!(use_key(&hsm, &key("deriver")).unwrap(), file("deriver.secret"));
    let (padding, ciphertext) = (tinkey::Padding::Pkcs1v15, file("decrypter.enc"));
    assert_eq!(*hsm.decrypt(&key("decrypter"), &padding, &ciphertext).unwrap(), PASSPHRASE);
    use_key(&hsm, &key("generated")).unwrap();

    assert_refused(hsm.decrypt(&key("signer"), &padding, &[1; 256]), Refusal::Use);
    assert_refused(hsm.sign(&key("decrypter"), SCHEME, b""), Refusal::Use);
    for (name, rule) in
        [("others", Refusal::User), ("expired", Refusal::Expired), ("withdrawn", Refusal::Revoked)]
    {
        assert_refused(use_key(&hsm, &key(name)), rule);
    }
    assert!(key("audited").policy().is_audited());
    assert_eq!(
        [key("generated").origin(), key("signer").origin()],
        [Origin::Generated, Origin::Imported]
    );
}

#[test]
fn a_version_2_store_opens_and_keeps_its_rules_through_a_rekey() {
    assert_keeps_the_fixtures_rules(&fixture_2());
    let (_dir, store) = copy_of(&fixture_2());
    store.rekey(&hsm_of(&store), PASSPHRASE).unwrap();
    assert_keeps_the_fixtures_rules(&store);
    for name in store.names().unwrap() {
        let [old, new] = [fixture_2(), store.clone()].map(|store| store.key(&name).unwrap());
        assert_eq!(
            (new.policy(), new.created(), new.fingerprint()),
            (old.policy(), old.created(), old.fingerprint())
        );
    }
}

#[test]
fn keys_of_both_formats_share_a_store_and_keep_their_format_through_a_rekey() {
    let (_dir, store) = copy_of(&fixture());
    store.insert("new", &hsm_of(&store).generate(KeyType::P256).unwrap()).unwrap();
    store.rekey(&hsm_of(&store), PASSPHRASE).unwrap();
    for name in store.names().unwrap() {
        let key = store.key(&name).unwrap();
        assert_eq!(key.format(), if name == "new" { 2 } else { 1 });
        use_key(&hsm_of(&store), &key).unwrap();
    }
}
