//! Tells the kernel which processes have a runtime, and loads the program for each kind when it is first needed.

use std::error::Error;
use std::sync::{Mutex, PoisonError, Weak};

use aya::Ebpf;
use aya::maps::{HashMap, MapData, ProgramArray};
use aya::programs::PerfEvent;
use hotspur_abi::config::{INTERPRETER_SAMPLER, JIT_SAMPLER};
use hotspur_abi::interpreters::WalkPlan;
use hotspur_pipeline::WalkPlans;

use super::programs::MapValue;
use super::refusal::explain;

pub struct KernelPlans {
    pub(super) object: Weak<Mutex<Ebpf>>,
    /// Gone once sampling has stopped, which closes maps that the programs need.
    pub(super) sampling: Weak<()>,
    pub(super) plans: HashMap<MapData, u32, MapValue<{ size_of::<WalkPlan>() }>>,
    pub(super) samplers: ProgramArray<MapData>,
    /// Whether the kernel walks native stacks.
    pub(super) walks: bool,
    /// By index in `samplers`: whether that program loaded. `None` until that is tried.
    pub(super) is_loaded: [Option<bool>; 2],
}

impl KernelPlans {
    fn has_sampler(&mut self, plan: &WalkPlan) -> bool {
        let (place, name) = match (WalkPlan::is_jit(plan.walker), self.walks) {
            (false, true) => (INTERPRETER_SAMPLER, "interpreter_and_walk"),
            (false, false) => (INTERPRETER_SAMPLER, "interpreter_and_copy"),
            (true, true) => (JIT_SAMPLER, "jit_and_walk"),
            (true, false) => return false,
        };
        let Some(object) = self.object.upgrade() else { return false };
        let mut load = || -> Result<(), Box<dyn Error>> {
            let mut object = object.lock().unwrap_or_else(PoisonError::into_inner);
            let program: &mut PerfEvent = object.program_mut(name).ok_or(name)?.try_into()?;
            program.load()?;
            Ok(self.samplers.set(place, program.fd()?, 0)?)
        };
        let warn = |error: Box<dyn Error>| {
            if self.sampling.strong_count() > 0 {
                tracing::warn!("cannot walk a language's frames in the kernel: {}", explain(&*error));
            }
        };
        *self.is_loaded[place as usize].get_or_insert_with(|| load().map_err(warn).is_ok())
    }
}

impl WalkPlans for KernelPlans {
    fn set(&mut self, pid: u32, plan: Option<&WalkPlan>) -> bool {
        let Some(plan) = plan.filter(|plan| self.has_sampler(plan)) else {
            _ = self.plans.remove(&pid);
            return false;
        };
        let added = self.plans.insert(pid, bytemuck::cast_ref::<_, MapValue<_>>(plan), 0);
        added.map_err(|error| tracing::debug!("the kernel did not take the plan for process {pid}: {error}")).is_ok()
    }
}
