//! Lists in sentences, so that a message can name whatever the table of algorithms holds.

use core::fmt::{self, Display};

/// Prints its items as a sentence would have them, such as `a, b and c`.
pub struct List<I> {
    /// The items.
    pub items: I,
    /// The word before the last item, such as `and`.
    pub conjunction: &'static str,
}

impl<I: Clone + IntoIterator<Item: Display>> Display for List<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items = self.items.clone().into_iter().peekable();
        if let Some(first) = items.next() {
            write!(f, "{first}")?;
        }
        while let Some(item) = items.next() {
            match items.peek() {
                Some(_) => write!(f, ", {item}")?,
                None => write!(f, " {} {item}", self.conjunction)?,
            }
        }
        Ok(())
    }
}
