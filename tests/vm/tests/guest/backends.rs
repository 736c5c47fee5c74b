//! The copker backend, and the refusals of both arena backends. QEMU has no RTM.

use serde_json::Value;
use std::ops::Range;
use std::process::Command;
use tinkey_oracle::skip;
use tinkey_vm::{built, checkout, wait_for, Frozen, Guest, Job, Key, Scanner, Secrets, Store};

const MESSAGE: &[u8] = b"a message\n";
const ARENA_SIZE: u64 = 32 << 10;
const CR0_CD: u64 = 1 << 30;

fn status(guest: &Guest) -> Value {
    serde_json::from_slice(&guest.run("tinkey status --json").bytes()).unwrap()
}

#[track_caller]
fn assert_refused(guest: &Guest, backend: &str, reason: &str) {
    let entry = &status(guest)["backends"][backend];
    assert!(entry["available"] == false && entry["reason"].as_str().unwrap().contains(reason));
    guest.run(&format!("tinkey --backend {backend} speed p256")).fails_with(reason);
}

#[test]
fn both_are_refused_under_a_hypervisor_without_rtm() {
    let guest = Guest::options().no_kunit().no_module().boot();
    guest.run("load-module copker=1").ok();
    assert_refused(&guest, "tsx", "lacks RTM");
    skip("the tsx backend at work, and its self-test", "QEMU has no RTM");
    assert_refused(&guest, "copker", "hypervisor");
    assert!(guest.run("tinkey status").ok().contains("unavailable: a hypervisor"));
    guest.finish();
}

/// QEMU disables the MTRRs of every CPU but the first as it starts them, and this kernel does not
/// restore them. So for those CPUs no memory is write-back, which copker must notice.
#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn copker_with_the_hypervisor_hidden() {
    let options = Guest::options().smp(3).qemu(&["-cpu", "max,-vaes,-hypervisor"]);
    let guest = options.no_kunit().append("tinkey.no_healing").no_module().boot();
    guest.run("load-module").ok();
    assert_refused(&guest, "copker", "copker=1");
    guest.run("busybox rmmod tinkey; busybox taskset -c 1 load-module copker=1").ok();
    assert_refused(&guest, "copker", "not write-back");
    guest.run("busybox rmmod tinkey; busybox taskset -c 0 load-module copker=1").ok();
    assert!(guest.run("tinkey status").ok().contains("DMA can read the master key"));

    let store = Store::create(&guest, "store");
    let key = store.import("rsa", 2048);
    guest.unlock(&store);
    guest.write("message", MESSAGE);
    guest.write("expected", key.sign(MESSAGE));
    let hot = guest.symbol(r"_ZN\S*tinkey_arena\S*divide_by_radix\S*");
    let mut rig = Rig { guest: &guest, store, key, hot: hot..hot + 512, arena: 0 };
    rig.secrets_are_in_the_arena_alone_and_an_nmi_wipes_it();
    rig.curves_agree_with_the_register_backend_and_errors_leave_nothing();
    rig.concurrent_callers_survive_hotplug();
    the_canary_build_sees_that_qemu_has_no_cache(&guest);
    guest.finish();
}

struct Rig<'a> {
    guest: &'a Guest,
    store: Store,
    key: Key,
    /// Code that runs only in an arena.
    hot: Range<u64>,
    /// The arena's virtual address, once it has been seen at work.
    arena: u64,
}

impl<'a> Rig<'a> {
    fn secrets(&self) -> Secrets {
        self.store.secrets() + self.key.signing_secrets(MESSAGE)
    }

    /// Signs at least once, and on until [`Rig::stop`]. It fails on a wrong signature.
    fn signer(&self, cpus: &str) -> Job<'a> {
        let sign = format!("busybox taskset -c {cpus} {} --backend copker sign", self.store);
        self.guest.spawn(&format!(
            "until {sign} --key rsa message | busybox cmp - expected || exit; [ -e /tmp/stop ]; do :; done"
        ))
    }

    fn stop(&self, signers: impl IntoIterator<Item = Job<'a>>) {
        self.guest.run("touch /tmp/stop").ok();
        signers.into_iter().for_each(|signer| drop(signer.wait().ok()));
        self.guest.run("rm /tmp/stop").ok();
    }

    fn freeze_in_the_arena(&self, signer: &Job<'_>) -> Frozen<'a> {
        wait_for("CPU 0 to be in the arena", || {
            assert!(signer.try_wait().is_none(), "the signer failed");
            Some(self.guest.freeze()).filter(|frozen| self.hot.contains(&frozen.cpus[0].rip()))
        })
    }

    #[track_caller]
    fn assert_at_rest(&self, more: Secrets) {
        let frozen = self.guest.freeze();
        assert!(frozen.cpus.iter().all(|cpu| cpu.register("CR0") & CR0_CD == 0));
        assert!(frozen.read(self.arena, ARENA_SIZE).iter().all(|&byte| byte == 0));
        assert_eq!(Scanner::new(self.secrets() + more).scan(&frozen.dump()), [].into());
    }

    fn secrets_are_in_the_arena_alone_and_an_nmi_wipes_it(&mut self) {
        let (guest, signer) = (self.guest, self.signer("0"));
        for _ in 0..3 {
            let frozen = self.freeze_in_the_arena(&signer);
            let no_fill = frozen.cpus.iter().map(|cpu| cpu.register("CR0") & CR0_CD != 0);
            assert_eq!(Vec::from_iter(no_fill), [false, true, true]);
            self.arena = frozen.cpus[0].register("RSP") / ARENA_SIZE * ARENA_SIZE;
            let reply = guest.monitor(&format!("gva2gpa {:#x}", self.arena));
            let start =
                usize::from_str_radix(reply.trim().trim_start_matches("gpa: 0x"), 16).unwrap();
            let words = Secrets::debug_registers(frozen.cpus[0].debug_registers());
            let findings = Scanner::new(self.secrets() + words).scan(&frozen.dump());
            assert!(
                findings.contains_key("p") && findings.contains_key("master key"),
                "the control"
            );
            for (name, places) in findings {
                let arena = start..start + ARENA_SIZE as usize;
                assert!(places.iter().all(|place| arena.contains(place)), "{name} at {places:x?}");
            }
        }

        // The NMI pushes these to its stack. They are limbs, as they are no counts and no addresses.
        let is_limb = |word: &u64| !matches!(word >> 48, 0 | 0xffff);
        let (frozen, limbs) = wait_for("limbs in the registers", || {
            let frozen = self.freeze_in_the_arena(&signer);
            let names = ["RAX", "RBX", "RCX", "RDX", "RSI", "RDI", "RBP", "R8", "R9", "R10", "R11"];
            let words = names.map(|name| frozen.cpus[0].register(name));
            let limbs: Vec<_> = words.into_iter().filter(is_limb).collect();
            (!limbs.is_empty()).then_some((frozen, limbs))
        });
        guest.inject_nmi();
        drop(frozen);
        self.stop([signer]);
        assert_eq!(status(guest)["abandoned_slices"], 1);
        let named = |all, limb: &u64| all + Secrets::of("a register", &limb.to_le_bytes());
        self.assert_at_rest(limbs.iter().fold(Secrets::default(), named));
    }

    fn curves_agree_with_the_register_backend_and_errors_leave_nothing(&self) {
        let (guest, store) = (self.guest, &self.store);
        let [copker, uncached] =
            [0, 1].map(|cpu| format!("busybox taskset -c {cpu} {store} --backend copker"));
        guest
            .run(&format!(
                "for type in p256 p384 ed25519 x25519 k163; do
                    {store} keygen $type --type $type; {store} pubkey $type >$type.pub
                done
                for type in p256 p384 ed25519; do
                    {copker} sign --key $type -o signature message
                    {store} verify --key $type --signature signature message
                done
                for type in p256 p384 x25519; do
                    {store} derive --key $type --peer $type.pub -o shared
                    {copker} derive --key $type --peer $type.pub | busybox cmp - shared
                done"
            ))
            .ok();
        guest.run(&format!("{copker} keygen new --type p256")).fails_with("cannot generate");
        guest.run(&format!("{copker} derive --key k163 --peer k163.pub")).fails_with("offer K-163");
        guest.write("long", [0; 4097]);
        guest.run(&format!("{copker} sign --key ed25519 long")).fails_with("at most 4 KiB");
        guest.run(&format!("{uncached} sign --key p256 message")).fails_with("not supported");
        // This one fails in the arena, with the key unwrapped.
        let zero =
            openssl::pkey::PKey::public_key_from_raw_bytes(&[0; 32], openssl::pkey::Id::X25519);
        guest.write("zero.pub", zero.unwrap().public_key_to_pem().unwrap());
        guest.run(&format!("{copker} derive --key x25519 --peer zero.pub")).fails_with("point");
        self.assert_at_rest(Secrets::default());
    }

    /// A CPU that comes back has no key, so its callers move to CPU 0.
    fn concurrent_callers_survive_hotplug(&self) {
        let plug = |cpu, online| {
            self.guest.run(&format!("echo {online} >/sys/devices/system/cpu/cpu{cpu}/online")).ok()
        };
        for (cpu, online) in [(1, 0), (1, 1), (2, 0), (2, 1)] {
            plug(cpu, online);
        }
        let signers = ["0", "0-2", "0-2", "0-2"].map(|cpus| self.signer(cpus));
        for (cpu, online) in [(1, 0), (2, 0), (1, 1), (2, 1)] {
            drop(self.freeze_in_the_arena(&signers[0]));
            plug(cpu, online);
        }
        self.stop(signers.into_iter().chain([self.signer("2")]));
        assert_eq!(status(self.guest)["cpus_with_key"], 1);
        self.assert_at_rest(Secrets::default());
    }
}

/// On real hardware no line may reach RAM. Here all must, which shows that the check can fail.
fn the_canary_build_sees_that_qemu_has_no_cache(guest: &Guest) {
    assert!(Command::new(checkout("scripts/module")).arg("--canary").status().unwrap().success());
    guest.write("canary.ko", std::fs::read(built("canary/tinkey.ko")).unwrap());
    let log = guest
        .run("busybox rmmod tinkey; busybox taskset -c 0 busybox insmod canary.ko copker=1; dmesg")
        .ok();
    assert!(log.contains("canary: 208 of 208 lines reached RAM"), "{log}");
    skip("the check that copker keeps its arena out of RAM", "QEMU has no cache");
}
