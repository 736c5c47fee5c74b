//! The guest's side of the tests.

mod serve;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => serve::serve(),
        _ => panic!("unknown command {arguments:?}"),
    }
}
