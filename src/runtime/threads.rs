//! Small helpers for threads.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Enough to hide the latency of requests, and few enough not to overload a server.
const MAX_THREADS: usize = 16;

pub trait Locked<T> {
    /// Locks a mutex. A panic ends the process, so no mutex is ever found poisoned.
    fn locked(&self) -> MutexGuard<'_, T>;
}

impl<T> Locked<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Values that are each made once, however many threads ask at the same time.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// A failure is not remembered.
    pub fn get<E>(&self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let slot = Arc::clone(self.0.locked().entry(key).or_default());
        let mut slot = slot.locked();
        match &*slot {
            Some(value) => Ok(value.clone()),
            None => Ok(slot.insert(make()?).clone()),
        }
    }
}

/// Maps work that mostly waits, such as requests, on threads of its own. The order is kept.
pub fn parallel_map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    on_threads(MAX_THREADS, items, work)
}

/// `parallel_map` with more threads, for the hundreds of tiny requests that a plan makes.
pub fn look_up_all<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    on_threads(4 * MAX_THREADS, items, work)
}

fn on_threads<T: Sync, U: Send>(
    count: usize,
    items: &[T],
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let worker = || loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(item) = items.get(index) else { break };
        let result = work(item);
        results.locked().push((index, result));
    };
    std::thread::scope(|scope| {
        (1..items.len().min(count)).for_each(|_| _ = scope.spawn(worker));
        worker();
    });
    let mut results = std::mem::take(&mut *results.locked());
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
