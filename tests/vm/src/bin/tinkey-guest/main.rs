//! The guest's side of the tests.

mod call;
mod crowd;
mod fuzz;
mod repeat;
mod rewrap;
mod serve;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => serve::serve(),
        ["call", operation, backend, times] => {
            call::call(
                operation.parse().unwrap(),
                backend.parse().unwrap(),
                times.parse().unwrap(),
            );
        }
        ["undelivered", operation] => call::undelivered(operation.parse().unwrap()),
        ["revoke", count] => call::revoke(count.parse().unwrap()),
        ["crowd", threads, operation] => {
            crowd::sign(threads.parse().unwrap(), operation.parse().unwrap())
        }
        ["fuzz", seed, count] => fuzz::fuzz(seed.parse().unwrap(), count.parse().unwrap()),
        ["repeat", operation] => repeat::repeat(operation.parse().unwrap()),
        ["last", operation] => repeat::last(operation.parse().unwrap()),
        ["import"] => repeat::import(),
        ["rewrap", proof] => rewrap::rewrap(proof),
        _ => panic!("unknown command {arguments:?}"),
    }
}
