//! `cargo pods`: builds the image, and runs the coordinator and an agent as real pods.

mod image;
mod node;
mod sandbox;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::Parser;
use nexus_tests::{
    Client, Fleet, Kind, Product, Profile, SYSTEM_NAMESPACE,
    assets::Tool,
    eventually_eq, eventually_within,
    objects::{POLICY, mla, object, secret, staged},
    scratch_dir,
};

use node::Node;
use serde_json::json;

const POD: Kind = ("v1", "Pod");

/// Runs what `install` and `join` apply on two real nodes, in namespaces that nothing can leave.
///
/// Needs Linux, root, and Debian's buildah, containerd, runc, containernetworking-plugins and iproute2.
#[derive(Parser)]
#[command(bin_name = "cargo pods")]
struct Args {
    /// Use an unoptimised build
    #[arg(long)]
    debug: bool,
    /// The agent, the plugin and the folder of images, for the run inside the namespaces
    #[arg(long, hide = true, num_args = 3)]
    inside: Vec<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Ok([agent, plugin, images]) = <[PathBuf; 3]>::try_from(args.inside) {
        sandbox::furnish()?;
        let nodes = [Node::start(0, &images).await?, Node::start(1, &images).await?];
        return run(Box::leak(Box::new(Product { agent, plugin })), &nodes).await;
    }
    sandbox::check_machine()?;
    // Nothing can be downloaded inside.
    for tool in [Tool::Etcd, Tool::ApiServer, Tool::ControllerManager, Tool::Kubectl, Tool::Kubelet, Tool::Scheduler] {
        tool.path()?;
    }
    let product = Product::build(if args.debug { Profile::Dev } else { Profile::Release })?;
    let images = scratch_dir();
    println!("== Building the image");
    image::build(&product.agent, images.path())?;
    sandbox::enter(&["--inside".as_ref(), &product.agent, &product.plugin, images.path()])
}

async fn run(product: &'static Product, [controller, shard]: &[Node; 2]) -> Result<()> {
    let fleet = Fleet::new(product, "nexus", &controller.plane, &[("eu-1", &shard.plane)])?;
    let (source, copies) = (&fleet.controller.client, &fleet.shard("eu-1").client);
    let pods = [source, copies].map(|client| client.namespace(SYSTEM_NAMESPACE));

    println!("== Installing and joining");
    show(&fleet, &format!("install --image {}", image::AGENT))?;
    ready_pod(&pods[0], "").await;
    let flags = format!("--image {} --controller-url {} --timeout 80s", image::AGENT, controller.url());
    show(&fleet, &format!("join eu-1 --shard-context eu-1 {flags}"))?;
    let first = ready_pod(&pods[1], "").await;

    let rotate = async |value: &str| {
        source.apply(&secret("db", value)).await;
        eventually_eq("the copy", Some(value.to_owned()), async || copies.secret_value("db").await).await;
    };
    println!("== Syncing an algorithm, then rotating its Secret");
    source.apply(&mla("forecast", "v1", &["secret/db"])).await;
    rotate("first").await;
    rotate("second").await;

    println!("== Deleting the agent's pod, then rotating again");
    pods[1].delete(POD, &first).await;
    ready_pod(&pods[1], &first).await;
    rotate("third").await;
    show(&fleet, "wait --all")?;
    show(&fleet, "status")?;
    undo_by_job(&fleet).await?;

    // Pods that end in good order leave no control groups on the machine.
    show(&fleet, "leave eu-1 --shard-context eu-1")?;
    show(&fleet, "uninstall --yes")?;
    for pods in &pods {
        eventually_eq("the number of pods", 0, async || pods.list(POD).await.len()).await;
    }
    println!("== Passed");
    Ok(())
}

/// The Job sleeps for as long as the Secret says, so it fails on a value that is no number.
async fn undo_by_job(fleet: &Fleet) -> Result<()> {
    println!("== Staging the Secret behind a Job gate, then rotating it to a good value and to a bad one");
    let (source, copies) = (&fleet.controller.client, &fleet.shard("eu-1").client);
    let stages = json!([{"name": "canary", "jobs": {"succeeded": 1}}]);
    source.apply(&object(POLICY, "careful", json!({"spec": {"stages": stages, "onFailure": "Undo"}}))).await;
    source.apply(&staged("db", "third")).await;
    show(fleet, "rollout status db --wait")?;
    for (value, code) in [("0", 0), ("bad", 1)] {
        source.apply(&staged("db", value)).await;
        eventually_eq("the copy", Some(value.to_owned()), async || copies.secret_value("db").await).await;
        let container = json!({
            "name": "run",
            "image": image::PAUSE,
            "command": ["/sleep", "$(value)"],
            "envFrom": [{"secretRef": {"name": "db"}}],
        });
        let pod = json!({"restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container]});
        let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
        copies.create(&object(("batch/v1", "Job"), &format!("run-{value}"), json!({"spec": spec}))).await;
        print!("{}", fleet.nexus("rollout status db --wait --timeout 80s").expect_code(code).stdout);
    }
    eventually_eq("the copy", Some("0".to_owned()), async || copies.secret_value("db").await).await;
    show(fleet, "rollout history db")
}

fn show(fleet: &Fleet, line: &str) -> Result<()> {
    println!("$ kubectl nexus {line}");
    let output = fleet.nexus(line);
    ensure!(output.code == 0, "{output}");
    output
        .stdout
        .lines()
        .filter(|line| !line.contains(": applied ") && !line.contains(": deleted "))
        .for_each(|line| println!("{line}"));
    Ok(())
}

/// Waits until the only pod is ready, has never crashed and is not `former`. Returns its name.
async fn ready_pod(client: &Client, former: &str) -> String {
    let name = eventually_within(Duration::from_mins(3), "a ready pod", async || {
        let pods = client.list(POD).await;
        if let [pod] = &pods[..]
            && let Some(name) = pod["metadata"]["name"].as_str().filter(|name| *name != former)
            && let container = &pod["status"]["containerStatuses"][0]
            && container["ready"] == true
            && container["restartCount"] == 0
        {
            return Ok(name.to_owned());
        }
        Err(pods.iter().map(|pod| pod["status"].to_string()).collect::<Vec<_>>())
    })
    .await;
    println!("pod {name} is ready");
    name
}
