//! How long the register backend keeps interrupts off, on every path that this CPU has. A request
//! runs many times. Each of its slices has a median time, and the largest of those is reported.

use openssl::rsa::Rsa;
use std::time::{Duration, Instant};
use tinkey_abi::{max_output, mode, operation, MAX_WRAPPED};
use tinkey_benches::{cpu_paths, Filter};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Signing;
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::lattice::{Lattice, Scheme, MU_LEN};
use tinkey_core::rsa::GENERATED_BITS;
use tinkey_core::secret::Secret;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::{Features, Native};
use tinkey_oracle::{master, rsa, secret};
use tinkey_registers::{Host, LargeWorkspace, Registers, Slice};

/// A request runs this often on each path, and then on until its row has taken [`ROW_TIME`].
const FEWEST_RUNS: usize = 9;
const ROW_TIME: Duration = Duration::from_millis(500);
const LIMIT: Duration = Duration::from_micros(250);

/// The key and the input of a request.
type Operands = (Vec<u8>, Vec<u8>);

struct Row {
    name: String,
    operation: u32,
    /// Called only if the row is selected, since making an RSA key takes long.
    operands: Box<dyn Fn() -> Operands>,
}

impl Row {
    fn new(name: String, operation: u32, operands: impl Fn() -> Operands + 'static) -> Self {
        Self { name, operation, operands: Box::new(operands) }
    }
}

fn main() {
    let rows = rows();
    let filter = Filter::from_arguments(rows.iter().map(|row| &row.name));
    let best = cpu_paths()[0];
    let paths: Vec<_> = Features::ALL.into_iter().rev().filter(|&path| path <= best).collect();

    println!("\nThe longest slice in µs, and in brackets the number of slices:\n");
    print_row("request", paths.iter().map(|path| path.name().into()));
    println!("|---|{}", "---:|".repeat(paths.len()));
    let mut longest = vec![Duration::ZERO; paths.len()];
    for row in rows.iter().filter(|row| filter.selects(&row.name)) {
        let mut cells = Vec::new();
        for (medians, longest) in measure(row, &paths).iter().zip(&mut longest) {
            let time = medians.iter().copied().max().unwrap_or_default();
            *longest = time.max(*longest);
            cells.push(format!("{} ({})", time.as_micros(), medians.len()));
        }
        print_row(&row.name, cells);
    }
    print_row("the longest of all", longest.iter().map(|time| time.as_micros().to_string()));
    let verdicts = longest.iter().map(|&time| if time < LIMIT { "yes" } else { "NO" }.into());
    print_row(&format!("under {} µs", LIMIT.as_micros()), verdicts);
}

fn print_row(name: &str, cells: impl IntoIterator<Item = String>) {
    let cells: Vec<_> = cells.into_iter().map(|cell| format!("{cell:>12}")).collect();
    println!("| {name:22} | {} |", cells.join(" | "));
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for bits in [1024, 1536, 2048, 3072, 4096] {
        rows.extend(rsa_rows(bits, Algorithm::RsaCrt, "crt"));
        rows.extend(rsa_rows(bits, Algorithm::RsaPlain, "plain"));
    }
    rows.extend(GENERATED_BITS.map(|bits| {
        Row::new(format!("rsa{bits} crt generate"), operation::GENERATE, move || {
            (vec![Algorithm::RsaCrt as u8], (bits as u16).to_le_bytes().into())
        })
    }));
    rows.extend(Curve::ALL.into_iter().flat_map(curve_rows));
    rows.extend([Secret::Aes256, Secret::Hmac].into_iter().flat_map(secret_rows));
    rows.extend(Lattice::ALL.into_iter().flat_map(lattice_rows));
    rows
}

fn rsa_rows(bits: u32, algorithm: Algorithm, form: &str) -> [Row; 2] {
    let fields = move || rsa::import_fields(&Rsa::generate(bits).expect("a key"), algorithm);
    let private = move || (output_of(operation::IMPORT, &fields()), vec![1; bits as usize / 8]);
    [
        Row::new(format!("rsa{bits} {form} import"), operation::IMPORT, fields),
        Row::new(format!("rsa{bits} {form} private"), operation::RSA_PRIVATE, private),
    ]
}

fn curve_rows(curve: Curve) -> Vec<Row> {
    let name = |request| format!("{curve:?} {request}").to_lowercase();
    let algorithm = Algorithm::from(curve) as u8;
    let generate = move || (vec![algorithm], Vec::new());
    let key = move || output_of(operation::GENERATE, &generate());
    let mut private = vec![0; curve.private_len()];
    private[0] = 8;

    let mut rows = vec![
        Row::new(name("import"), operation::IMPORT, move || (vec![algorithm], private.clone())),
        Row::new(name("generate"), operation::GENERATE, generate),
    ];
    if curve.descriptor().derives {
        rows.push(Row::new(name("derive"), operation::DERIVE, move || {
            let key = key();
            let peer = WrappedKey::parse(&key).expect("a wrapped key").public.encoding().1.into();
            (key, peer)
        }));
    }
    let (operation, input_len) = match curve.descriptor().signing {
        Some(Signing::Ecdsa { .. }) => (operation::ECDSA_SIGN, 32),
        Some(Signing::Ed25519) => (operation::EDDSA_SIGN, 1 << 20),
        Some(Signing::Rsa | Signing::MlDsa) | None => return rows,
    };
    rows.push(Row::new(name("sign"), operation, move || (key(), vec![1; input_len])));
    rows
}

/// ML-KEM takes the same steps for any ciphertext. ML-DSA's attempts are all alike, but for the last.
fn lattice_rows(lattice: Lattice) -> [Row; 3] {
    let name = |request| format!("{} {request}", lattice.descriptor().name);
    let algorithm = Algorithm::from(lattice) as u8;
    let import = move || (vec![algorithm], vec![1; lattice.seed_len()]);
    let (request, operation, input_len) = match lattice.scheme() {
        Scheme::Dsa(_) => ("sign", operation::MLDSA_SIGN, MU_LEN),
        Scheme::Kem(kem) => ("decapsulate", operation::DECAPSULATE, kem.ciphertext_len()),
    };
    let key = move || output_of(operation::IMPORT, &import());
    [
        Row::new(name("import"), operation::IMPORT, import),
        Row::new(name("generate"), operation::GENERATE, move || (vec![algorithm], Vec::new())),
        Row::new(name(request), operation, move || (key(), vec![2; input_len])),
    ]
}

/// With the longest key of the type, and a text that fills several slices.
fn secret_rows(kind: Secret) -> Vec<Row> {
    let (key, text) = (vec![1; *kind.lengths().end()], vec![2; 1 << 17]);
    let mac = |code| {
        (
            format!("{code:?}").replace("Hmac", "").replace(['(', ')'], ""),
            secret::mac(&key, code, &text),
        )
    };
    let mut cases: Vec<_> = secret::codes(kind).map(mac).collect();
    if kind.is_aes() {
        let modes = [
            ("gcm", secret::gcm(&key, [&text[..12], &[], &text], 16)),
            ("cbc", secret::cipher(&key, mode::CBC, &text[..16], &text)),
            ("wrap", secret::key_wrap(&key, secret::WRAP_IVS[0], &text[..MAX_WRAPPED])),
        ];
        for (name, [forth, back]) in modes {
            cases.extend([(name.into(), forth), (format!("{name} back"), back)]);
        }
    }
    let name = |request: &str| format!("{} {request}", kind.descriptor().name).to_lowercase();
    let import = (vec![secret::algorithm(kind)], key);
    let wrapped = output_of(operation::IMPORT, &import);
    let mut rows = vec![Row::new(name("import"), operation::IMPORT, move || import.clone())];
    for (request, case) in cases {
        let operands = (wrapped.clone(), case.input);
        rows.push(Row::new(name(&request), case.operation, move || operands.clone()));
    }
    rows
}

/// The median time of each slice, on each path. The paths take turns.
fn measure(row: &Row, paths: &[Features]) -> Vec<Vec<Duration>> {
    let (operands, mut workspace) = ((row.operands)(), Box::<LargeWorkspace>::default());
    let mut runs = vec![Vec::new(); paths.len()];
    let start = Instant::now();
    while runs[0].len() < FEWEST_RUNS || start.elapsed() < ROW_TIME {
        for (&path, runs) in paths.iter().zip(&mut runs) {
            let mut stopwatch = Stopwatch::new(path);
            stopwatch.perform(&mut workspace, row.operation, &operands);
            runs.push(stopwatch.times);
        }
    }
    runs.iter().map(|runs| medians(runs)).collect()
}

fn medians(runs: &[Vec<Duration>]) -> Vec<Duration> {
    assert!(runs.iter().all(|run| run.len() == runs[0].len()), "the runs have the same slices");
    let median = |slice: usize| {
        let mut times: Vec<_> = runs.iter().map(|run| run[slice]).collect();
        *times.select_nth_unstable(runs.len() / 2).1
    };
    (0..runs[0].len()).map(median).collect()
}

fn output_of(operation: u32, operands: &Operands) -> Vec<u8> {
    Stopwatch::new(Features::Baseline).perform(
        &mut Box::<LargeWorkspace>::default(),
        operation,
        operands,
    )
}

/// Times every slice. Its fresh bytes never change, so each run of a request has the same slices.
struct Stopwatch {
    native: Native,
    path: Features,
    times: Vec<Duration>,
}

impl Stopwatch {
    fn new(path: Features) -> Self {
        let native = Native::new(&[0; 32], master::vault_of(&[0; 32]));
        Self { native: native.expect("this CPU can run the backend"), path, times: Vec::new() }
    }

    fn perform(
        &mut self,
        workspace: &mut LargeWorkspace,
        operation: u32,
        with: &Operands,
    ) -> Vec<u8> {
        let request = Request::parse(operation, &with.0, &with.1).expect("a valid request");
        let mut output = vec![0; max_output(operation, with.1.len())];
        let len = Registers::new(self, workspace).perform(&request, &mut output).expect("a result");
        output.truncate(len);
        output
    }
}

impl Host for Stopwatch {
    fn vault(&self) -> VaultId {
        self.native.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        let start = Instant::now();
        self.native.run(&slice);
        self.times.push(start.elapsed());
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(3);
    }

    fn next_count(&mut self) -> u64 {
        0
    }

    fn features(&self) -> Features {
        self.path
    }
}
