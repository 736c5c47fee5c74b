//! Choosing rows from the command line.

use crate::refuse;

/// Selects the rows whose name has every word of the command line. `p256,p384` stands for either.
pub struct Filter(Vec<String>);

impl Filter {
    /// Ends the program if the command line selects none of `names`, which are all the rows.
    pub fn from_arguments(names: impl IntoIterator<Item = impl ToString>) -> Self {
        // cargo adds `--bench`.
        let filter = Self(std::env::args().skip(1).filter(|word| word != "--bench").collect());
        let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
        if !names.iter().any(|name| filter.selects(name)) {
            refuse(format!("no row has all of those words. The rows are:\n{}", names.join("\n")));
        }
        filter
    }

    /// Whether the row of this name is to be measured.
    pub fn selects(&self, name: &str) -> bool {
        let has = |wanted| name.split(' ').any(|word| word == wanted);
        self.0.iter().all(|alternatives| alternatives.split(',').any(has))
    }
}
