//! A guest that has the library and its settings as if installed, with keys that it has never seen in the clear.

use crate::unpacked::UNPACKED;
use openssl::ec::{EcGroup, EcKey};
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use std::fs;
use std::process::Command;
use tinkey_vm::{checkout, Guest, Key, Output, Store};

pub const NAMES: [&str; 2] = ["www", "www-ec"];

pub struct Machine {
    pub guest: Guest,
    pub store: Store,
    pub rsa: Key,
    pub p256: EcKey<Private>,
    /// The guest's copy of [`UNPACKED`].
    pub unpacked: String,
}

impl Machine {
    pub fn boot() -> Self {
        Self::with_memory(256)
    }

    pub fn with_memory(mib: u32) -> Self {
        let programs = format!("{}/usr", *UNPACKED);
        // At the same addresses each time, QEMU need not translate a program again.
        let guest = Guest::options().memory(mib).append("norandmaps").boot();
        // The guest does not see a cache that lies in /tmp.
        let unpacked = guest.share().display().to_string();
        assert!(Command::new("cp").args(["-r", &programs, &unpacked]).status().unwrap().success());

        let store = Store::create(&guest, "store");
        let rsa = store.import("www", 2048);
        let p256 = EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap());
        let p256 = p256.unwrap();
        store.import_pem("www-ec", &p256.private_key_to_pem().unwrap());
        // Neither a key that a client cannot use nor a damaged file may be in its way.
        let ed25519 = PKey::generate_ed25519().unwrap();
        store.import_pem("an-ed25519", &ed25519.private_key_to_pem_pkcs8().unwrap());
        fs::write(store.dir().join("damaged.key"), "-----BEGIN TINKEY WRAPPED KEY-----\n").unwrap();

        // Empty directories cover whatever the host has there, its own PKCS#11 modules included.
        let script = format!(
            "covered='/usr/local/lib /usr/share/p11-kit/modules /etc/pkcs11 /etc/tinkey /var/lib/tinkey
                /etc/nginx /etc/apache2'
            mkdir -p $covered
            for dir in $covered; do busybox mount -t tmpfs -o mode=755 tmpfs $dir; done
            cp store/*.key /var/lib/tinkey
            cd '{}'
            install -m 644 target/release/libtinkey_pkcs11.so /usr/local/lib
            cp packaging/system/pkcs11.toml /etc/tinkey
            sed 's|@PREFIX@/lib/tinkey|/usr/local/lib|' packaging/system/p11-kit.module \
                >/usr/share/p11-kit/modules/tinkey.module",
            checkout("").display(),
        );
        guest.run(&script).ok();
        guest.unlock(&store);
        Self { guest, store, rsa, p256, unpacked }
    }

    /// The keys of [`NAMES`].
    pub fn keys(&self) -> [PKey<Private>; 2] {
        [PKey::from_rsa(self.rsa.rsa.clone()), PKey::from_ec_key(self.p256.clone())]
            .map(Result::unwrap)
    }

    #[track_caller]
    pub fn follow(&self, page: &str, heading: &str) -> Output {
        self.guest.run(&recipe(page, heading))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.guest.share().join(name), contents).unwrap();
    }

    /// Reads and removes a file that the guest wrote.
    #[track_caller]
    pub fn take(&self, name: &str) -> Vec<u8> {
        self.guest.run(&format!("cat {name}; rm {name}")).bytes()
    }
}

/// A block of the manual. This guest cannot add a directory to `/usr/lib`.
pub fn recipe(page: &str, heading: &str) -> String {
    tinkey_vm::recipe(page, heading).replace("/usr/lib/tinkey/", "/usr/local/lib/")
}
