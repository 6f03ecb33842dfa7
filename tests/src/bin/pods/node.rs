//! A cluster with one real node: containerd, a kubelet, a scheduler and the controllers of Deployments and Jobs.

use std::{fs, path::Path, sync::Arc};

use anyhow::Result;
use nexus_tests::{ControlPlane, Daemon, Kubeconfig, Program, assets::Tool, eventually};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use crate::{
    image,
    sandbox::{CNI_PLUGINS, complete},
};

const CONTROLLERS: &str =
    "deployment,replicaset,job,garbagecollector,nodelifecycle,serviceaccount,root-ca-cert-publisher";

pub struct Node {
    _daemons: Vec<Daemon>,
    _kubeconfig: Kubeconfig,
    /// The first service address, where pods look for their API server.
    address: String,
    pub plane: Arc<ControlPlane>,
}

impl Node {
    /// `number`, 0 or 1, keeps its addresses and folders apart from the other's.
    pub async fn start(number: u8, images: &Path) -> Result<Self> {
        println!("== Starting cluster {number} and its node");
        let (folder, address) = (format!("/var/lib/node-{number}"), format!("10.0.{number}.1"));
        let plane = ControlPlane::builder().flag(&format!("--service-cluster-ip-range=10.0.{number}.0/24")).start()?;
        serve_at(&address, &plane).await?;
        write_settings(number, &folder)?;
        fs::write(format!("{folder}/ca.crt"), plane.admin().ca_pem)?;

        let mut daemons = vec![Program::new("containerd").arg(format!("--config={folder}/containerd.toml")).spawn()];
        let ctr = Program::new("ctr").args(["--address", &format!("{folder}/containerd.sock"), "--namespace=k8s.io"]);
        eventually("containerd to answer", async || complete(ctr.clone().arg("version"))).await;
        for archive in fs::read_dir(images)? {
            complete(ctr.clone().args(["images", "import"]).arg(archive?.path()))?;
        }

        let kubeconfig = plane.admin().kubeconfig();
        let alone = || vec!["--leader-elect=false".to_owned(), "--secure-port=0".to_owned()];
        let controllers = vec![format!("--controllers={CONTROLLERS}"), format!("--root-ca-file={folder}/ca.crt")];
        let kubelet = vec![
            format!("--config={folder}/kubelet.json"),
            format!("--root-dir={folder}/kubelet"),
            format!("--cert-dir={folder}/pki"),
            format!("--hostname-override=node-{number}"),
            format!("--node-ip={address}"),
        ];
        for (tool, flags) in [
            (Tool::Kubelet, kubelet),
            (Tool::Scheduler, alone()),
            (Tool::ControllerManager, [alone(), controllers].concat()),
        ] {
            daemons.push(Program::new(tool.path()?).arg("--kubeconfig").arg(&kubeconfig).args(flags).spawn());
        }
        Ok(Self { _daemons: daemons, _kubeconfig: kubeconfig, address, plane: Arc::new(plane) })
    }

    /// Its API server, as pods of either cluster reach it.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }
}

/// Stands in for kube-proxy.
async fn serve_at(address: &str, plane: &ControlPlane) -> Result<()> {
    complete(Program::new("ip").args(["address", "add", address, "dev", "lo"]))?;
    let listener = TcpListener::bind((address, 443)).await?;
    let server = plane.url().trim_start_matches("https://").to_owned();
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            let server = TcpStream::connect(server.clone());
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut pod, &mut server.await?).await });
        }
    });
    Ok(())
}

fn write_settings(number: u8, folder: &str) -> Result<()> {
    let pause = image::PAUSE;
    let containerd = format!(
        r#"version = 2
root = "{folder}/containerd"
state = "/run/containerd-{number}"
grpc.address = "{folder}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = "{folder}/cni" }}
"#
    );
    let network = json!({"cniVersion": "0.4.0", "name": format!("pods-{number}"), "plugins": [{
        "type": "bridge",
        "bridge": format!("pods{number}"),
        "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": format!("10.1.{number}.0/24")},
    }]});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{folder}/containerd.sock"),
        "podLogsDir": format!("{folder}/logs"),
        "volumePluginDir": format!("{folder}/volume-plugins"),
        "enableServer": false,
        "healthzPort": 0,
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
    });
    fs::create_dir_all(format!("{folder}/cni"))?;
    fs::write(format!("{folder}/cni/pods.conflist"), network.to_string())?;
    fs::write(format!("{folder}/containerd.toml"), containerd)?;
    Ok(fs::write(format!("{folder}/kubelet.json"), kubelet.to_string())?)
}
