//! Where a key may be used: `restrict-destination-v00@openssh.com`, which `ssh-add -h` sends.

use crate::login::Login;
use crate::public::Certificate;
use crate::route::{Hop, Route};
use crate::wire::{self, Fields};
use anyhow::{ensure, Context, Result};
use wildmatch::WildMatch;

/// The steps from host to host that are permitted. Each step of a route must be among them.
pub struct Destinations(Vec<Step>);

struct Step {
    /// `None` is the agent's own machine.
    from: Option<Host>,
    to: Host,
    /// A pattern. If empty, any user.
    user: String,
}

struct Host {
    name: String,
    keys: Vec<HostKey>,
}

enum HostKey {
    Own(Vec<u8>),
    Authority(Vec<u8>),
}

impl Destinations {
    pub fn parse(steps: Fields<'_>) -> Result<Self> {
        ensure!(!steps.is_empty(), "the list of destinations is empty");
        steps.repeated(|steps| Step::parse(steps.nested()?)).map(Self)
    }

    /// Whether a client at the end of `route` may know of the key. Where the agent is forwarded, the
    /// key must have somewhere to go from there.
    pub fn are_visible(&self, route: &Route) -> bool {
        let leads_on =
            |last: &Hop| !last.forwards || self.0.iter().any(|step| step.starts_at(Some(last)));
        let hops = route.hops();
        hops.is_ok_and(|hops| self.permit_all(hops) && hops.last().is_none_or(leads_on))
    }

    /// Checks that `data` is a permitted login with `blob`, and says as whom and to where.
    pub fn check_login(&self, route: &Route, blob: &[u8], data: &[u8]) -> Result<String> {
        let (last, before) = route.hops()?.split_last().context("it is only for logins by ssh")?;
        let login = Login::parse(data, blob).context("the data is no login with this key")?;
        ensure!(!last.forwards, "the client behind the forwarded agent has named no host");
        ensure!(login.session == last.session, "the login belongs to another session");
        match login.host_key {
            Some(key) => ensure!(key == last.host_key, "the login names another host's key"),
            // A host on the way could pair a permitted host's binding with a login to another.
            None => ensure!(before.is_empty(), "a forwarded login must name the host's key"),
        }
        ensure!(self.permit_all(before), "it may not be forwarded by this route");
        let user = wire::printable(login.user.as_bytes());
        let step = self.steps(before.last(), last).find(|step| step.admits(login.user));
        let step = step.with_context(|| format!("it may not log in to this host as {user}"))?;
        Ok(format!("{user}@{}", wire::printable(step.to.name.as_bytes())))
    }

    fn permit_all(&self, hops: &[Hop]) -> bool {
        let origins = [None].into_iter().chain(hops.iter().map(Some));
        origins.zip(hops).all(|(from, to)| self.steps(from, to).next().is_some())
    }

    fn steps<'a>(&'a self, from: Option<&'a Hop>, to: &'a Hop) -> impl Iterator<Item = &'a Step> {
        self.0.iter().filter(move |step| step.starts_at(from) && step.to.is(to))
    }
}

impl Step {
    fn parse(mut fields: Fields<'_>) -> Result<Self> {
        let (from_user, from) = user_and_host(fields.nested()?)?;
        let (user, to) = user_and_host(fields.nested()?)?;
        reserved(&mut fields)?;
        fields.end()?;
        ensure!(from_user.is_empty(), "only the host at the end of a step can have a user");
        Ok(Self { from, to: to.context("a step leads to no host")?, user: user.into() })
    }

    fn starts_at(&self, hop: Option<&Hop>) -> bool {
        match (&self.from, hop) {
            (Some(host), Some(hop)) => host.is(hop),
            (host, hop) => host.is_none() && hop.is_none(),
        }
    }

    fn admits(&self, user: &str) -> bool {
        self.user.is_empty() || WildMatch::new(&self.user).matches(user)
    }
}

impl Host {
    fn is(&self, hop: &Hop) -> bool {
        self.keys.iter().any(|key| match key {
            HostKey::Own(key) => *key == hop.host_key,
            HostKey::Authority(key) => matches!(
                Certificate::parse(&hop.host_key),
                Ok(Some(shown)) if shown.authority == key && shown.names_host(&self.name)
            ),
        })
    }
}

fn user_and_host(mut fields: Fields<'_>) -> Result<(&str, Option<Host>)> {
    let (user, name) = (fields.name()?, fields.name()?);
    reserved(&mut fields)?;
    let keys = fields.repeated(|fields| {
        let key = fields.string()?.into();
        Ok(if fields.boolean()? { HostKey::Authority(key) } else { HostKey::Own(key) })
    })?;
    ensure!(name.is_empty() == keys.is_empty(), "a host needs both a name and a key");
    Ok((user, (!name.is_empty()).then(|| Host { name: name.into(), keys })))
}

/// A later version of OpenSSH may put a further restriction here.
fn reserved(fields: &mut Fields<'_>) -> Result<()> {
    ensure!(fields.string()?.is_empty(), "a destination has a restriction that is unknown");
    Ok(())
}
