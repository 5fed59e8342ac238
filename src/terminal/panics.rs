//! vt100 panics on some screens, such as one with an emoji that grew wider in its very last cell.
//! That must end neither a keeper nor a reader.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });

/// `None` if `work` panics. The panic hook, with which a keeper would exit, does not hear of that.
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CATCHING.get() {
                hook(panic);
            }
        }));
    });
    IS_CATCHING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    outcome.ok()
}
