//! The limits that `ssh-add` puts on a key. A key with a limit that is unknown here is refused.

use crate::destinations::Destinations;
use crate::route::Route;
use crate::wire::{self, Fields};
use anyhow::{bail, ensure, Result};
use nix::time::ClockId;
use std::time::Duration;

const LIFETIME: u8 = 1;
const CONFIRM: u8 = 2;
const EXTENSION: u8 = 255;

#[derive(Default)]
pub struct Constraints {
    /// The [`uptime`] at which the key ends.
    end: Option<Duration>,
    pub confirm: bool,
    pub destinations: Option<Destinations>,
}

impl Constraints {
    /// A lifetime starts with this call.
    pub fn parse(mut fields: Fields<'_>) -> Result<Self> {
        let mut all = Self::default();
        while !fields.is_empty() {
            let repeated = match fields.byte()? {
                LIFETIME => {
                    let lifetime = Duration::from_secs(fields.u32()?.into());
                    all.end.replace(uptime()? + lifetime).is_some()
                }
                CONFIRM => std::mem::replace(&mut all.confirm, true),
                EXTENSION => match fields.string()? {
                    b"restrict-destination-v00@openssh.com" => {
                        all.destinations.replace(Destinations::parse(fields.nested()?)?).is_some()
                    }
                    name => bail!("the constraint {} is unknown", wire::printable(name)),
                },
                number => bail!("constraint {number} is unknown"),
            };
            ensure!(!repeated, "a constraint is given twice");
        }
        Ok(all)
    }

    pub fn are_none(&self) -> bool {
        matches!(self, Self { end: None, confirm: false, destinations: None })
    }

    /// `None` if the key has no lifetime, and zero once that is over.
    pub fn time_left(&self) -> Option<Duration> {
        self.end.map(|end| end.saturating_sub(uptime().unwrap_or(end)))
    }

    /// Whether a client at the end of `route` may know of the key.
    pub fn show_to(&self, route: &Route) -> bool {
        self.destinations.as_ref().is_none_or(|destinations| destinations.are_visible(route))
    }
}

/// Unlike `Instant`, this clock runs on while the machine is suspended. Nobody can set it.
fn uptime() -> Result<Duration> {
    Ok(ClockId::CLOCK_BOOTTIME.now()?.into())
}
