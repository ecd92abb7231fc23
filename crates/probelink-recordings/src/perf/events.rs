//! Which of a recording's events say how often code has run.

use linux_perf_data::AttributeDescription;
use linux_perf_data::linux_perf_event_reader::{
    BranchSampleFormat, HardwareEventId, PerfEventAttr, PerfEventType, SampleFormat, SoftwareCounterType,
};

use crate::error::Error;

/// What is taken from the samples of one event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Nothing,
    Address,
    /// They hold every branch that was taken, so the code between two has run straight through.
    Branches,
}

/// Cache misses, page faults and tracepoints say where something else has happened.
fn follows_execution(event: PerfEventType) -> bool {
    use HardwareEventId::{BranchInstructions, BusCycles, CpuCycles, Instructions, RefCpuCycles};
    match event {
        PerfEventType::Hardware(id, _) => {
            matches!(id, CpuCycles | Instructions | BranchInstructions | BusCycles | RefCpuCycles)
        }
        PerfEventType::Software(id) => matches!(id, SoftwareCounterType::CpuClock | SoftwareCounterType::TaskClock),
        // Only the user knows what a raw event counts.
        PerfEventType::DynamicPmu(..) => true,
        _ => false,
    }
}

fn best_use(attributes: &PerfEventAttr) -> Use {
    let format = attributes.sample_format;
    let kinds = attributes.branch_sample_format;
    if !follows_execution(attributes.type_) || !format.contains(SampleFormat::IP | SampleFormat::TID) {
        Use::Nothing
    } else if format.contains(SampleFormat::BRANCH_STACK)
        && kinds.contains(BranchSampleFormat::ANY)
        && !kinds.contains(BranchSampleFormat::CALL_STACK)
    {
        Use::Branches
    } else {
        Use::Address
    }
}

/// One for each event. Where some have branches, the others are left out.
pub fn uses_of(events: &[AttributeDescription]) -> Result<Vec<Use>, Error> {
    let uses = Vec::from_iter(events.iter().map(|event| best_use(&event.attr)));
    let Some(best) = uses.iter().copied().max().filter(|best| *best != Use::Nothing) else {
        let reason = "none of its events says how often code has run; record cycles, instructions or cpu-clock";
        return Err(Error::Unsuitable(reason.into()));
    };
    Ok(uses.into_iter().map(|own| if own == best { own } else { Use::Nothing }).collect())
}
