//! Moving cores between running builds, from those with idle tokens to those that may have work.

use super::estimate::MINUTE;
use super::scheduler::Scheduler;
use crate::model::Action;
use crate::realise::build::Builder;
use crate::realise::context::Context;
use crate::realise::job::Job;

/// Call this when no step can start. It may free cores, so try to start one afterwards.
pub fn rebalance(
    context: &Context<'_>,
    builder: &Builder,
    scheduler: &mut Scheduler<'_>,
    may_start: bool,
) {
    let servers = builder.jobservers.all();
    if servers.is_empty() {
        return;
    }
    // Every FIFO is observed on every call, since that is how idle time is measured.
    let mut starved = Vec::from_iter(servers.iter().filter(|(_, server)| server.observe()));
    starved.retain(|(id, _)| scheduler.could_use_another_job(*id));
    starved.sort_by_key(|(_, server)| server.last_growth());

    // A long build with a fixed number of jobs must not start on the first core that falls idle.
    let can_grow = |job: &Job| match &job.action {
        Action::Derivation(build) => builder.jobservers.is_supported(context.sources.store, build),
        _ => false,
    };
    let next = scheduler.next_build().filter(|_| may_start);
    let waiting = next.map(|(job, milliseconds)| milliseconds <= MINUTE || can_grow(job));
    let mut freed = 0;
    if waiting == Some(true)
        || !starved.is_empty() && (waiting.is_some() || scheduler.free_jobs() == 0)
    {
        for (id, server) in &servers {
            let idle = server.take_idle();
            scheduler.shrink(*id, idle).inspect(|share| server.set_share(share));
            freed += idle;
        }
    }
    let mut to_lend = match waiting {
        None => scheduler.free_jobs(),
        Some(false) => freed,
        Some(true) => 0,
    };
    while to_lend > 0 && !starved.is_empty() {
        starved.retain(|(id, server)| {
            let grown = (to_lend > 0).then(|| scheduler.grow(*id)).flatten();
            to_lend -= usize::from(grown.is_some());
            grown.inspect(|share| server.set_share(share)).is_some()
        });
    }
}
