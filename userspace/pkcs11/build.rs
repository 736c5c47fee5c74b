//! Binds the library's function lists to its own functions.

fn main() {
    // Every PKCS#11 library exports the same names. Without this, the loader could fill the lists with
    // another's.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
}
