//! A healthy API server that ends HTTP/2 connections at random, to spread its load.

use std::{sync::Arc, time::Duration};

use nexus_tests::{ControlPlane, Fleet, Wan, Way, objects::*};

use crate::common::product;

#[tokio::test]
async fn no_request_fails_because_the_server_ended_its_connection() {
    let start = || Arc::new(ControlPlane::builder().flag("--goaway-chance=0.02").start().unwrap());
    let fleet = Fleet::new(product(), "nexus", &start(), &[("eu", &start())]).unwrap();
    fleet.install();
    // At a distance, there are always requests on their way when a connection ends.
    let way = Way { round_trip: Duration::from_millis(40), ..Way::default() };
    let (wan, source) = (Wan::start(&fleet.controller.plane, way).unwrap(), &fleet.controller.client);
    fleet.join("eu", &format!("--access namespace --controller-url {}", wan.url()));
    for index in 0..100 {
        source.apply(&secret(&format!("db-{index}"), "one")).await;
        source.apply(&mla(&format!("a{index}"), "v1", &[&format!("secret/db-{index}")])).await;
    }
    let (audit, mark) = (fleet.controller.plane.audit(), fleet.controller.plane.audit().mark());
    let agent = fleet.agent("eu").await.start();
    fleet.nexus("wait --all --timeout 80s").success();

    // Enough for a dozen connections to end.
    while audit.since(mark).user_agent("nexus-agent").len() < 600 {
        assert!(!agent.log().contains("cannot reach"), "{}", agent.log());
        fleet.nexus("resync --all --timeout 80s").success();
    }
    assert!(!agent.log().contains("cannot reach"), "{}", agent.log());
}
