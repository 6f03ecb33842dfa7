//! The harness itself: other tests are worth only as much as its faults, counts and clean-up.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use http::Method;
use nexus_tests::relay::Request;
use nexus_tests::*;
use rustix::process::Signal;
use serde_json::{Value, json};

const WIDGET: Kind = ("example.com/v1", "Widget");

static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| {
    let etcd = Arc::new(Etcd::start().unwrap());
    let plane = ControlPlane::builder().shared_etcd(&etcd).flag("--profiling=false").start().unwrap();
    block_on(plane.client().install_crds(&[json!({
        "apiVersion": CRD.0,
        "kind": CRD.1,
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })]));
    plane.start_controllers().unwrap();
    plane
});

fn object((api_version, kind): Kind, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

/// A namespace holding the ConfigMap `first`, and a relay with a client and a kubeconfig that go through it.
struct Relayed {
    direct: Client,
    relay: Relay,
    client: Client,
    kubeconfig: Kubeconfig,
    path: String,
}

impl Relayed {
    async fn new(namespace: &str) -> Self {
        let direct = PLANE.client().create_namespace(namespace).await;
        direct.create(&object(CONFIG_MAP, "first")).await;
        let relay = Relay::start(&PLANE).unwrap();
        let access = PLANE.admin().server(relay.url()).namespace(namespace);
        let path = format!("/api/v1/namespaces/{namespace}/configmaps");
        Self { direct, relay, client: access.client(), kubeconfig: access.kubeconfig(), path }
    }

    async fn open_watch(&self) -> Daemon {
        let line = format!("get --raw {}?watch=true&resourceVersion=0", self.path);
        let watch = Kubectl::new(&self.kubeconfig).unwrap().command(&line).spawn();
        shows(&watch, "first").await;
        watch
    }

    async fn list_status(&self) -> Option<u16> {
        self.client.status_of(&self.path).await.ok().map(|status| status.as_u16())
    }
}

async fn shows(watch: &Daemon, name: &str) {
    eventually_eq(&format!("{name} in the watch"), true, async || watch.stdout().contains(name)).await;
}

#[tokio::test]
async fn custom_resources_are_written_read_and_collected() {
    let client = PLANE.client().create_namespace("objects").await;
    let folder = scratch_dir();
    let yaml = format!("{}\n---\n# nothing\n---\n{}\n", object(WIDGET, "a"), object(WIDGET, "b"));
    fs::write(folder.path().join("widgets.yaml"), yaml).unwrap();
    client.apply_path(&folder).await;
    assert_eq!(client.list(WIDGET).await.len(), 2);

    client.patch(WIDGET, "a", &json!({"spec": {"size": 1}})).await;
    client.patch_status(WIDGET, "a", &json!({"ready": true})).await;
    let widget = client.get(WIDGET, "a").await.unwrap();
    assert_eq!((&widget["spec"]["size"], &widget["status"]["ready"]), (&json!(1), &json!(true)));

    let mut owned = object(SECRET, "owned");
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": WIDGET.0, "kind": WIDGET.1, "name": "a", "uid": widget["metadata"]["uid"]}]);
    client.create(&owned).await;
    client.delete(WIDGET, "a").await;
    eventually_eq("the owned Secret", None, async || client.get(SECRET, "owned").await).await;
}

#[tokio::test]
async fn each_context_of_a_kubeconfig_has_its_own_user() {
    let token = PLANE.client().create_namespace("users").await.service_account_token("robot").await;
    let kubeconfig = Kubeconfig::new(&[("alice", PLANE.user("alice")), ("robot", PLANE.admin().token(&token))]);
    let kubectl = Kubectl::new(&kubeconfig).unwrap();

    assert!(kubectl.run("get secrets").expect_code(1).stderr.contains(r#"User "alice" cannot list"#));
    let robot = kubectl.run("auth whoami --context robot -o json").success().json();
    assert_eq!(robot["status"]["userInfo"]["username"], "system:serviceaccount:users:robot");
}

#[tokio::test]
async fn the_audit_log_has_each_request_since_a_mark_once_and_at_once() {
    let client = PLANE.client().create_namespace("audit").await;
    client.apply(&object(SECRET, "before")).await;
    let mark = PLANE.audit().mark();

    let dry_run = "/api/v1/namespaces/audit/secrets?dryRun=All";
    client.request(Method::POST, dry_run, Some(&object(SECRET, "dry"))).await.unwrap();
    client.get(SECRET, "before").await;
    client.apply(&object(SECRET, "after")).await;

    let requests = PLANE.audit().since(mark).user(ADMIN).user_agent("nexus-tests").namespace("audit");
    let seen: Vec<_> = requests.iter().map(|request| (&*request.verb, request.dry_run)).collect();
    assert_eq!(seen, [("create", true), ("get", false), ("patch", false)]);
    let writes = requests.resource("secrets").writes();
    assert_eq!(writes.iter().map(|write| &write.name).collect::<Vec<_>>(), ["after"]);
}

#[tokio::test]
async fn a_cut_relay_closes_and_refuses_until_it_passes_again() {
    let relayed = Relayed::new("cut").await;
    let mut watch = relayed.open_watch().await;

    relayed.relay.cut();
    watch.wait();
    assert_eq!(relayed.list_status().await, None);

    relayed.relay.pass();
    assert_eq!(relayed.list_status().await, Some(200));
}

#[tokio::test]
async fn a_relay_answers_matching_requests_itself() {
    let relayed = Relayed::new("answer").await;
    let mut watch = relayed.open_watch().await;

    relayed.relay.answer_if(403, Request::is_write);
    let refused = relayed.client.try_apply(&object(CONFIG_MAP, "refused")).await;
    assert!(matches!(&refused, Err(kube::Error::Api(status)) if status.is_forbidden()), "{refused:?}");
    assert_eq!(relayed.client.get(CONFIG_MAP, "refused").await, None);
    relayed.direct.create(&object(CONFIG_MAP, "second")).await;
    shows(&watch, "second").await;

    for status in [401, 410, 429, 500, 503] {
        relayed.relay.answer(status);
        assert_eq!(relayed.list_status().await, Some(status));
    }
    watch.wait();
}

#[tokio::test]
async fn a_stalled_watch_stays_open_and_silent_after_the_fault() {
    let stalls: [(_, fn(&Relay)); 2] =
        [("stall-all", Relay::stall), ("stall-watches", |relay| relay.stall_if(Request::is_watch))];
    for (namespace, stall) in stalls {
        let relayed = Relayed::new(namespace).await;
        let mut stalled = relayed.open_watch().await;

        stall(&relayed.relay);
        relayed.relay.pass();
        let fresh = relayed.open_watch().await;
        relayed.direct.create(&object(CONFIG_MAP, "second")).await;

        shows(&fresh, "second").await;
        assert!(stalled.is_running() && !stalled.stdout().contains("second"), "{namespace}");
    }
}

#[tokio::test]
async fn a_stalled_relay_accepts_and_says_nothing() {
    let relayed = Relayed::new("silent").await;
    relayed.relay.stall();

    let output = Kubectl::new(&relayed.kubeconfig).unwrap().run("get --raw /version --request-timeout=200ms");

    let error = output.expect_code(1).stderr;
    assert!(error.contains("Timeout") || error.contains("deadline exceeded"), "{error}");
}

#[tokio::test]
async fn what_a_relay_holds_or_delays_arrives_later() {
    let relayed = Relayed::new("hold").await;
    let Relayed { relay, client, direct, .. } = &relayed;
    let watch = relayed.open_watch().await;

    relay.hold_if(|request| request.is_write() || request.is_watch());
    direct.create(&object(CONFIG_MAP, "second")).await;
    tokio::join!(client.delete(CONFIG_MAP, "first"), async {
        eventually_eq("a held delete", true, async || relay.requests().iter().any(Request::is_write)).await;
        assert!(client.get(CONFIG_MAP, "first").await.is_some());
        assert!(!watch.stdout().contains("second"));
        relay.pass();
    });
    shows(&watch, "second").await;

    let (delay, start) = (Duration::from_millis(200), Instant::now());
    relay.delay_if(delay, |_| true);
    assert_eq!(relayed.list_status().await, Some(200));
    assert!(start.elapsed() >= delay);
}

#[tokio::test]
async fn the_connections_of_a_throttled_relay_share_its_bandwidth() {
    let Relayed { relay, client, direct, .. } = &Relayed::new("throttle").await;
    direct.patch(CONFIG_MAP, "first", &json!({"data": {"filler": "x".repeat(100_000)}})).await;
    let start = Instant::now();
    relay.throttle(3_200_000);
    futures::future::join_all([(); 4].map(|()| client.get(CONFIG_MAP, "first"))).await;
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_restore_turns_versions_back_and_a_wipe_empties_the_cluster() {
    let plane = ControlPlane::start().unwrap();
    let client = plane.client();
    let kept = client.create(&object(CONFIG_MAP, "kept")).await;
    let snapshot = plane.snapshot();
    let mut lost = client.create(&object(CONFIG_MAP, "lost")).await;
    for count in 0..50 {
        lost = client.patch(CONFIG_MAP, "lost", &json!({"data": {"count": count.to_string()}})).await;
    }

    plane.stop();
    assert!(client.try_get(CONFIG_MAP, "kept").await.is_err());

    plane.restore(&snapshot);
    assert_eq!(client.get(CONFIG_MAP, "kept").await, Some(kept));
    assert!(version(&client.create(&object(CONFIG_MAP, "lost")).await) < version(&lost));

    plane.wipe();
    assert_eq!(client.get(CONFIG_MAP, "kept").await, None);
}

#[tokio::test]
async fn a_daemon_is_measured_frozen_and_terminated() {
    let mut daemon = Program::new("sh").args(["-c", "cat; exec sleep 600"]).stdin("hello").spawn();
    eventually_eq("the log", "hello", async || daemon.log()).await;
    assert!(daemon.rss() > 0 && daemon.peak_rss() > 0);

    let status = format!("/proc/{}/status", daemon.pid());
    daemon.freeze();
    eventually_eq("frozen", true, async || fs::read_to_string(&status).unwrap().contains("(stopped)")).await;
    daemon.thaw();
    assert_eq!(daemon.terminate().signal(), Some(Signal::TERM.as_raw()));
}

/// The command lines that mention `folder`.
fn processes_in(folder: &Path) -> Vec<String> {
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let folder = folder.to_str().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes.map(|process| read(process.path().join("cmdline"))).filter(|line| line.contains(folder)).collect()
}

#[tokio::test]
async fn nothing_is_left_however_a_process_ends() {
    let endings: [(_, fn(&mut Daemon)); 2] =
        [("SIGKILL", Daemon::kill), ("Ctrl-C and a plain exit", |owner| assert!(owner.interrupt().success()))];
    // On a fresh machine, installing may take longer than the wait below.
    assets::Tool::ControllerManager.path().unwrap();
    for (ending, end) in endings {
        // Its scratch folder is kept out of ours, so that only its own reaper can remove it.
        let mut owner = Program::new(env!("CARGO_BIN_EXE_control-plane"))
            .envs(std::env::vars_os())
            .env("TMPDIR", std::env::temp_dir())
            .spawn();
        eventually_eq("a whole line", true, async || owner.stdout().ends_with('\n')).await;
        let line = owner.stdout();
        let scratch = Path::new(line.split_once('=').unwrap().1).ancestors().nth(2).unwrap();
        assert_eq!(processes_in(scratch).len(), 2, "etcd and kube-apiserver");

        end(&mut owner);

        let left = async || (processes_in(scratch), scratch.exists());
        eventually_eq(&format!("the processes and files after {ending}"), (vec![], false), left).await;
    }
}
