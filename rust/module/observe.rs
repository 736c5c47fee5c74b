// SPDX-License-Identifier: MIT OR GPL-2.0

//! Measures one request, for `tinkey selftest`.
//!
//! The request keeps every protection of its backend. It runs on the caller's own CPU or not at
//! all, so that the caller can test the CPUs one by one.

use crate::backends::{reader, Choice};
use crate::compat::EOPNOTSUPP;
use crate::cpu::Cpu;
use crate::features;
use crate::session::Session;
use crate::stopwatch::Stopwatch;
use kernel::prelude::*;
use tinkey_abi::{Observation, Readings};
use tinkey_core::{Backend, Error as Failure, Request};
use tinkey_registers::{Features, Registers, Workspace};

pub(crate) struct Observer {
    cpu_path: Features,
    reader_cpu: Cpu,
    readings: Readings,
}

impl Observer {
    /// Refuses a CPU path that has not passed the self-test, and a CPU that cannot exist.
    pub(crate) fn new(asked: &Observation) -> Result<Self> {
        if (asked.reserved, asked.readings) != Default::default() {
            return Err(EINVAL);
        }
        let cpu_path = Features::from_number(asked.cpu_path);
        Ok(Self {
            cpu_path: cpu_path.filter(|&path| path <= features::in_use()).ok_or(EOPNOTSUPP)?,
            reader_cpu: Cpu::all().find(|cpu| cpu.number() == asked.reader_cpu).ok_or(EINVAL)?,
            readings: Readings::default(),
        })
    }

    pub(crate) fn readings(&self) -> Readings {
        self.readings
    }

    /// Stands in for [`Choice::perform`].
    #[cold]
    pub(crate) fn perform(
        &mut self,
        backend: Choice<'_>,
        session: &mut Session<'_>,
        request: &Request<'_>,
        workspace: &mut Workspace<[u8]>,
        output: &mut [u8],
    ) -> Result<usize, Failure> {
        let readings = &mut self.readings;
        match backend {
            Choice::Register => {
                let mut stopwatch = Stopwatch::new(session, self.cpu_path, readings);
                Registers::new(&mut stopwatch, workspace).perform(request, output)
            }
            Choice::Tsx(tsx) => {
                reader::perform(tsx, self.reader_cpu, session, request, output, readings)
            }
            // It has no slices, and no other CPU runs while it does.
            Choice::Copker(_) => Err(Failure::Unsupported),
        }
    }
}
