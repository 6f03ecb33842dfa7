//! The runtime that owns connections and relays, since that of a `#[tokio::test]` ends with its test.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::runtime::{Builder, Runtime};

use crate::pki::crypto;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // reqwest is built without a provider of its own. This fails only if one is installed already.
    let _ = crypto().install_default();
    Builder::new_multi_thread().enable_all().build().expect("start a runtime")
});

/// Runs async set-up from blocking code, such as the initialiser of a `static`.
/// Unlike tokio's `block_on`, it may be called inside a runtime.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let _entered = RUNTIME.enter();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    // The calling task cannot yield, so its budget would never be refilled.
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
