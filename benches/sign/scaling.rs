//! tinkey beside itself, on its best path: with more threads, a larger store, and revoked keys.

use crate::case::{Case, Work, MESSAGE};
use crate::ours;
use openssl::sha::sha256;
use std::hint::black_box;
use std::time::Instant;
use std::{fs, thread};
use tinkey::{Hash, Hsm, KdfCost, KeyType, MasterKey, Scheme, Store};
use tinkey_benches::{cpu_paths, timer, Pace, Timer};

const THREADS: &str = "two threads to one";
const STORES: &str = "a store of 10,000 keys to one of 100";

/// A row of the table.
pub struct Scaling {
    pub name: &'static str,
    compared: &'static str,
    /// The larger setting, and then the smaller.
    contenders: fn() -> [Timer; 2],
}

impl Scaling {
    pub const ALL: [Self; 5] = [
        Self {
            name: "rsa2048 threads",
            compared: THREADS,
            contenders: || threads(KeyType::Rsa { bits: 2048 }),
        },
        Self { name: "p256 threads", compared: THREADS, contenders: || threads(KeyType::P256) },
        Self { name: "store lookup", compared: STORES, contenders: || stores(sign_by_name) },
        Self { name: "store list", compared: STORES, contenders: || stores(list) },
        Self {
            name: "p256 revoked",
            compared: "100,000 revoked keys to none",
            contenders: revoked,
        },
    ];
}

pub fn report(rows: &[&Scaling]) {
    println!("\n| rate of | compared | ratio |\n|---|---|---:|");
    for Scaling { name, compared, contenders } in rows {
        let rates = Pace::LONG.measure(contenders().into());
        println!("| {name:15} | {compared:36} | {:.3} |", rates[0].ratio_to(&rates[1]));
    }
}

/// Every thread signs with the same key.
fn threads(key_type: KeyType) -> [Timer; 2] {
    let case = Case::new(key_type, Work::Sign);
    let keys = case.keys();
    [2, 1].map(|threads| -> Timer {
        let sign = ours::operation(case, &keys, cpu_paths()[0]);
        Box::new(move |count| {
            let start = Instant::now();
            thread::scope(|scope| {
                for _ in 0..threads {
                    scope.spawn(|| (0..count).for_each(|_| drop(black_box(sign()))));
                }
            });
            start.elapsed() / threads
        })
    })
}

/// `work` is also told how many keys the store has.
fn stores(work: fn(&Hsm, &Store, usize)) -> [Timer; 2] {
    let hsm = Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap();
    let key = hsm.generate(KeyType::P256).unwrap().to_pem();
    [10_000, 100].map(|count| {
        let (hsm, dir) = (hsm.clone(), tempfile::tempdir().unwrap());
        for index in 0..count {
            fs::write(dir.path().join(format!("{index}.key")), &key).unwrap();
        }
        timer(move || work(&hsm, &Store::new(dir.path()), count))
    })
}

/// The list is written as docs/formats.md describes it, with made-up fingerprints.
fn revoked() -> [Timer; 2] {
    [100_000u32, 0].map(|count| {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let line = |index| {
            let entry = format!("{:032x} \"\"", u128::MAX / 100_000 * u128::from(index));
            let sum = u32::from_be_bytes(*sha256(entry.as_bytes()).first_chunk().unwrap());
            format!("{entry} {sum:08x}\n")
        };
        let list: String = (0..count).map(line).chain([format!("end {count}\n")]).collect();
        fs::write(dir.path().join("revoked"), list).unwrap();
        let vault = store.init(MESSAGE, KdfCost::with_memory(1).unwrap()).unwrap();
        let hsm = Hsm::unprotected(&vault.open(MESSAGE).unwrap()).unwrap();
        let key = hsm.generate(KeyType::P256).unwrap();
        timer(move || {
            let _list_stays = &dir;
            hsm.sign(&key, Scheme::Ecdsa(Hash::Sha256), MESSAGE).unwrap()
        })
    })
}

fn sign_by_name(hsm: &Hsm, store: &Store, _: usize) {
    hsm.sign(&store.key("50").unwrap(), Scheme::Ecdsa(Hash::Sha256), MESSAGE).unwrap();
}

/// The small store is listed 100 times over, so that equal rates mean linear growth.
fn list(_: &Hsm, store: &Store, count: usize) {
    let names = (0..10_000 / count).flat_map(|_| store.names().unwrap());
    names.for_each(|name| drop(store.key(&name).unwrap()));
}
