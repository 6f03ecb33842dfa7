//! A real mutating admission webhook on loopback.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use nexus_tests::{Client, block_on, objects::object};
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// From an admission request to a JSON patch.
type Mutation = fn(&Value) -> Value;

/// Mutates the algorithms, Secrets and ConfigMaps of one namespace, until the tests end.
pub async fn install(cluster: &Client, namespace: &str, mutation: Mutation) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    // On the shared runtime, since the test's own stands still while the plugin runs.
    let address = block_on(async {
        let tls = ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![issued.cert.der().clone()], key.into()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Arc::new(tls).into(), mutation));
        address
    });
    let webhook = json!({
        "name": "mutate.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("https://{address}"), "caBundle": STANDARD.encode(issued.cert.pem())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["machinelearningalgorithms", "inferenceservices", "secrets", "configmaps"],
        }],
    });
    let kind = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    cluster.apply(&object(kind, namespace, json!({"webhooks": [webhook]}))).await;
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, mutation: Mutation) {
    while let Ok((stream, _)) = listener.accept().await {
        let handshake = tls.accept(stream);
        tokio::spawn(async move {
            let service = service_fn(|request| review(request, mutation));
            anyhow::Ok(http1::Builder::new().serve_connection(TokioIo::new(handshake.await?), service).await?)
        });
    }
}

async fn review(request: Request<Incoming>, mutation: Mutation) -> anyhow::Result<Response<Full<Bytes>>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request = review["request"].take();
    let patch = STANDARD.encode(mutation(&request).to_string());
    review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Ok(Response::builder().header(CONTENT_TYPE, "application/json").body(review.to_string().into())?)
}
