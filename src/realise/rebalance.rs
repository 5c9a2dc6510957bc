//! Moving cores between running builds, from those with idle tokens to those that may have work.

use super::Realiser;
use super::estimate::MINUTE;
use super::scheduler::Scheduler;
use crate::model::Action;

impl Realiser<'_> {
    /// Call it when no more steps can start. Afterwards one may.
    pub(super) fn rebalance(&self, scheduler: &mut Scheduler<'_>, may_start: bool) {
        let servers = self.shared.jobservers.all();
        if servers.is_empty() {
            return;
        }
        // Every FIFO is looked into on every call, since that is how idle tokens are timed.
        let mut hungry = Vec::from_iter(servers.iter().filter(|(_, server)| server.observe()));
        hungry.retain(|(id, _)| scheduler.could_use_another_job(*id));
        hungry.sort_by_key(|(_, server)| server.last_offer());

        // A long build with a fixed number of jobs must not start on the first core that falls idle.
        let waiting = scheduler.next_build().filter(|_| may_start).map(|(job, milliseconds)| {
            milliseconds <= MINUTE
                || matches!(&job.action, Action::Derivation(it) if self.can_use_jobserver(it))
        });
        let mut freed = 0;
        if waiting == Some(true)
            || !hungry.is_empty() && (waiting.is_some() || scheduler.free_jobs() == 0)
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
        while to_lend > 0 && !hungry.is_empty() {
            hungry.retain(|(id, server)| {
                let grown = (to_lend > 0).then(|| scheduler.grow(*id)).flatten();
                to_lend -= usize::from(grown.is_some());
                grown.inspect(|share| server.set_share(share)).is_some()
            });
        }
    }
}
