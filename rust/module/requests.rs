// SPDX-License-Identifier: MIT OR GPL-2.0

//! Serves the ioctls that bring a key or make one: request, observe and rewrap.

use crate::annex::Annex;
use crate::arguments::{read, read_secret, require, require_admin, require_version, user, write};
use crate::audit::Event;
use crate::backends::Choice;
use crate::budget::{Memory, Purpose};
use crate::caller::Caller;
use crate::error::errno;
use crate::first_use;
use crate::observe::Observer;
use crate::scratch::{Lease, Scratch};
use crate::service::Service;
use crate::session::Session;
use crate::wipe::StackWiped;
use kernel::prelude::*;
use tinkey_abi as abi;
use tinkey_core::{gate, Error as Failure, MasterKey, Request};
use tinkey_registers::{Registers, Workspace};

pub(crate) fn request(
    service: &Service,
    address: u64,
    observer: Option<&mut Observer>,
) -> Result<usize> {
    let raw: abi::Request = read(address)?;
    let outcome = serve(service, &raw, observer);
    if raw.operation != abi::operation::CHECK {
        service.ledger().count(outcome);
    }
    outcome
}

fn serve(service: &Service, raw: &abi::Request, observer: Option<&mut Observer>) -> Result<usize> {
    require_version(raw.version)?;
    require(raw.reserved == 0, EINVAL)?;
    let backend = service.backends().choose(raw.backend)?;

    require(raw.key_len as usize <= abi::MAX_KEY, EINVAL)?;
    require(raw.input_len as usize <= abi::max_input(raw.operation), EINVAL)?;

    let is_long = raw.input_len as usize > abi::MAX_INPUT;
    let mut long_message = is_long.then(|| room_for_message(service, backend, raw)).transpose()?;
    let mut scratch = Lease::for_caller(service.budget())?;
    first_use::require_tested(backend, service.custodian(), &mut scratch)?;
    let Scratch { workspace, key, input, output } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    user(raw.key, key.len()).reader().read_slice(key)?;
    let (input, output) = match &mut long_message {
        Some(memory) => {
            let both = memory.bytes().split_at_mut_checked(raw.input_len as usize);
            let (input, long_output) = both.ok_or(EINVAL)?;
            (input, if long_output.is_empty() { &mut output[..] } else { long_output })
        }
        None => (input.get_mut(..raw.input_len as usize).ok_or(EINVAL)?, &mut output[..]),
    };
    let input_is_secret =
        [abi::operation::IMPORT, abi::operation::IMPORT_WITH_POLICY].contains(&raw.operation);
    let _stack = input_is_secret.then(StackWiped::new).transpose()?;
    if input_is_secret {
        read_secret(raw.input, input)?;
    } else {
        user(raw.input, input.len()).reader().read_slice(input)?;
    }

    let request = Request::parse(raw.operation, key, input).map_err(errno)?;
    let needs_annex = Annex::is_needed(&request) && !backend.uses_an_arena();
    let mut annex = needs_annex.then(|| annex_for(service, &request, raw)).transpose()?;
    let (workspace, output): (&mut Workspace<[u8]>, _) = match &mut annex {
        Some(annex) => annex.parts(),
        None => (workspace, output),
    };
    let room = output_room(raw).min(output.len());
    let output = &mut output[..room];
    let progress = (raw.progress != 0).then(|| UserPtr::from_addr(raw.progress as usize));
    let result =
        perform(service, progress, &request, output, |session, request, output| match observer {
            None => backend.perform(session, request, workspace, output),
            Some(observer) => observer.perform(backend, session, request, workspace, output),
        })?;
    deliver(raw.output, result)
}

/// The only way from a caller to a backend: through the gate, and into the ledger.
fn perform<'o>(
    service: &Service,
    progress: Option<UserPtr>,
    request: &Request<'_>,
    output: &'o mut [u8],
    backend: impl FnOnce(&mut Session<'_>, &Request<'_>, &mut [u8]) -> Result<usize, Failure>,
) -> Result<&'o [u8]> {
    // The session comes first. Otherwise the gate could see the empty list of a locked device, and
    // the request then join the next unlock.
    let length = Session::join(service.custodian(), progress).and_then(|mut session| {
        let backend =
            |request: &Request<'_>, output: &mut [u8]| backend(&mut session, request, output);
        gate::pass(&Caller(service.revoked()), request, output, backend)
    });
    let result = length.and_then(|length| output.get(..length).ok_or(Failure::Fault));
    service.ledger().enter_request(request, result);
    result.map_err(errno)
}

/// How much of the caller's output buffer a request can use.
fn output_room(raw: &abi::Request) -> usize {
    abi::max_output(raw.operation, raw.input_len as usize).min(raw.output_len as usize)
}

/// Takes memory for a long message, and after it for any output that is too long for a scratch, once the
/// rest of the request has passed its checks.
///
/// The request gives its scratch back before it waits, or it would hold up others. So it copies the key
/// again afterwards, and checks that copy as any request does.
fn room_for_message<'a>(
    service: &'a Service,
    backend: Choice<'_>,
    raw: &abi::Request,
) -> Result<Memory<'a>> {
    let mut scratch = Lease::for_caller(service.budget())?;
    let Scratch { workspace, key, .. } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    user(raw.key, key.len()).reader().read_slice(key)?;
    let request = Request::without_message(raw.operation, key).map_err(errno)?;
    admit_early(service, &request, |session| {
        let key = request.key().ok_or(Failure::Malformed)?;
        match (backend.uses_an_arena(), key.public.encoding().0.descriptor().in_arena) {
            (false, _) => Registers::new(session, workspace).authenticate(key),
            (true, true) => Err(Failure::ArenaMessage),
            (true, false) => Err(Failure::ArenaCurve),
        }
    })?;
    drop(scratch);
    let long_output = Some(output_room(raw)).filter(|&len| len > abi::MAX_OUTPUT).unwrap_or(0);
    service.budget().allocate(Purpose::Message, raw.input_len as usize + long_output)
}

/// Takes an annex, unless the device is locked or the gate refuses the request.
///
/// The key need not be authentic yet, since any caller can take an annex by generating one. The request
/// keeps its scratch while it waits, but those that it waits for have all the memory that they need.
fn annex_for<'a>(
    service: &'a Service,
    request: &Request<'_>,
    raw: &abi::Request,
) -> Result<Annex<'a>> {
    admit_early(service, request, |_| Ok(()))?;
    Annex::new(service.budget(), request, output_room(raw))
}

/// Refuses a request before it takes memory, if the device is locked, or the gate or `check` says so.
/// Much may change while it waits for that memory, so [`perform`] asks the gate again.
fn admit_early(
    service: &Service,
    request: &Request<'_>,
    check: impl FnOnce(&mut Session<'_>) -> Result<(), Failure>,
) -> Result {
    let checked = Session::join(service.custodian(), None).and_then(|mut session| {
        gate::admit(&Caller(service.revoked()), request)?;
        check(&mut session)
    });
    checked
        .inspect_err(|&failure| service.ledger().enter_request(request, Err(failure)))
        .map_err(errno)
}

/// Measures a request, which goes through all the checks of any other.
pub(crate) fn observe(service: &Service, address: u64) -> Result<usize> {
    require_admin()?;
    let asked: abi::Observation = read(address)?;
    require_version(asked.version)?;
    let mut observer = Observer::new(&asked)?;
    let length = request(service, asked.request, Some(&mut observer));
    write(address, abi::Observation { readings: observer.readings(), ..asked })?;
    length
}

/// Wraps a key under another master key.
///
/// Whoever chooses the new master key can read the key. So the caller must be an administrator, and
/// must also present the current master key, which the backend checks before all else.
pub(crate) fn rewrap(service: &Service, address: u64) -> Result<usize> {
    let refused = |&error: &Error| {
        service.ledger().enter(Event { action: "rewrap", key: None, outcome: Err(error) })
    };
    let outcome =
        require_admin().inspect_err(refused).and_then(|()| serve_rewrap(service, &read(address)?));
    service.ledger().count(outcome);
    outcome
}

fn serve_rewrap(service: &Service, raw: &abi::Rewrap) -> Result<usize> {
    require_version(raw.version)?;
    require(raw.reserved == 0, EINVAL)?;
    let backend = service.backends().choose(raw.backend)?;

    let mut scratch = Lease::new()?;
    let Scratch { workspace, key, input, output } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    let output = &mut output[..abi::MAX_OUTPUT.min(raw.output_len as usize)];
    user(raw.key, key.len()).reader().read_slice(key)?;
    let _stack = StackWiped::new()?;
    let (current, rest): (&mut MasterKey, _) = input.split_first_chunk_mut().ok_or(EINVAL)?;
    let new: &mut MasterKey = rest.first_chunk_mut().ok_or(EINVAL)?;
    read_secret(raw.master_key, current)?;
    read_secret(raw.new_master_key, new)?;

    let request = Request::rewrap(key, current, new, &raw.new_vault).map_err(errno)?;
    let result = perform(service, None, &request, output, |session, request, output| {
        backend.perform(session, request, workspace, output)
    })?;
    deliver(raw.output, result)
}

fn deliver(address: u64, result: &[u8]) -> Result<usize> {
    user(address, result.len()).writer().write_slice(result).map(|()| result.len())
}
