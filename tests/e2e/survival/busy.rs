//! A server that answers 429.

use nexus_tests::{eventually, relay::Request};

use super::linked::{Linked, Side, publish};
use crate::common::installed;

#[tokio::test]
async fn a_watch_that_is_put_off_goes_on_later_and_causes_no_list() {
    let linked = Linked::join(installed()).await;
    let (agent, relay) = (linked.start().await, linked.relay(Side::Controller));
    let is_ours = |request: &Request| request.path.contains("/secrets?");
    let count = |is_watch| relay.requests().iter().filter(|it| is_ours(it) && it.is_watch() == is_watch).count();
    // Breaking the open watch is a fault of its own, which costs one list.
    relay.answer_if(429, move |request| is_ours(request) && request.is_watch());
    let more_watches = async |more: usize| {
        let target = count(true) + more;
        eventually("more watches", async || (count(true) >= target).then_some(()).ok_or(count(true))).await;
    };
    more_watches(2).await;
    let lists = count(false);
    publish(&linked.fleet, "second").await;
    agent.says(503, "").await;
    more_watches(25).await;
    assert_eq!(count(false), lists);
    agent.says(503, "").await;
    relay.pass();
    linked.caught_up(&agent, "second").await;
    assert!(count(false) <= lists + 2);
}
