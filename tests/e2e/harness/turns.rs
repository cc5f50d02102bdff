//! A test that measures runs alone. The others run side by side.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread;

static MACHINE: RwLock<()> = RwLock::new(());

// Each test has a thread of its own, whose end releases these.
thread_local! {
    static SHARED: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
    static ALONE: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// Waits for the other live tests to end, and keeps them waiting until this one has. It is the first call of a test
/// that holds time, samples or their loss to a tolerance.
pub fn take_turn() {
    if lacks_turn() {
        SHARED.take();
        ALONE.set(Some(MACHINE.write().unwrap_or_else(PoisonError::into_inner)));
    }
}

/// Waits while a test measures, and lets none begin until this one has ended. Starting a `Process` does it too.
pub fn give_way() {
    if lacks_turn() && SHARED.with_borrow(Option::is_none) {
        SHARED.set(Some(MACHINE.read().unwrap_or_else(PoisonError::into_inner)));
    }
}

/// The runner names each test's thread. An unnamed one was started by a test, and shares its turn.
fn lacks_turn() -> bool {
    thread::current().name().is_some() && ALONE.with_borrow(Option::is_none)
}
