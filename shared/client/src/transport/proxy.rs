//! Chooses a proxy as kubectl does: the kubeconfig's `proxy-url` always, else the environment's by Go's rules.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use crate::Error;

/// `variable` reads the environment.
pub(crate) fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    let either = |name: &str| {
        [name.to_owned(), name.to_lowercase()].iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
    };
    let (name, default_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let is_direct =
        || is_exempt(&host, server.port_u16().unwrap_or(default_port), &either("NO_PROXY").unwrap_or_default());
    let (origin, text) = match configured {
        Some(url) => ("the kubeconfig's proxy-url", url.to_owned()),
        None => match either(name).filter(|_| !is_direct()) {
            Some(url) => (name, url),
            None => return Ok(None),
        },
    };
    let url = if text.contains("://") { text.trim().parse() } else { format!("http://{}", text.trim()).parse() };
    // The text may hold a password.
    url.map(Some).map_err(|_| {
        Error::Config(format!("{origin} is no URL; use http://HOST:PORT, with any password percent-encoded"))
    })
}

fn is_exempt(host: &str, port: u16, no_proxy: &str) -> bool {
    let address = host.parse().ok().map(|address: IpAddr| address.to_canonical());
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let with_port = entry.rsplit_once(':').filter(|(name, _)| !name.contains(':') || name.ends_with(']'));
        let (name, only_port) = with_port.unwrap_or((entry, ""));
        let name = name.trim_matches(['[', ']']);
        let is_host = match (name.parse::<IpAddr>(), address) {
            (Ok(listed), _) => Some(listed.to_canonical()) == address,
            (Err(_), Some(_)) => false,
            (Err(_), None) => match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
                Some(domain) => host.ends_with(&format!(".{domain}")),
                None => !name.is_empty() && format!(".{host}").ends_with(&format!(".{name}")),
            },
        };
        entry == "*" || is_host && (only_port.is_empty() || only_port == port.to_string())
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || no_proxy.to_ascii_lowercase().split(',').map(str::trim).any(matches)
}

/// Where the proxy listens, and the user and password for it.
pub(super) fn parts(url: &Uri) -> Result<(Uri, Option<(String, String)>), Error> {
    let refusal = || Error::Config("the proxy's URL must start with http, https or socks5".into());
    let scheme = url.scheme_str().unwrap_or_default();
    let default_port = match scheme {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" => 1080,
        _ => return Err(refusal()),
    };
    let address = format!("{scheme}://{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(default_port));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = url.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        (decoded(user), decoded(password))
    });
    Ok((address.parse().map_err(|_| refusal())?, login))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        choose(&server.parse().unwrap(), configured, variable).unwrap().map(|url| url.host().unwrap().into())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (no_proxy, direct, proxied) in [
            ("", "localhost:6443 127.0.0.2 [::1]:6443", "a.example"),
            (" ,,Example.com , :443,", "example.com a.EXAMPLE.com:6443", "notexample.com"),
            (".example.com", "a.example.com", "example.com"),
            ("*.example.com", "a.b.example.com", "example.com"),
            ("example.com:443", "example.com", "example.com:6443"),
            ("10.1.0.0/16,fd00::/8", "10.1.2.3:6443 [fd00::1]", "10.2.0.1 a.example"),
            ("10.1.2.3:6443,fd00::1,[fd00::2]:443", "10.1.2.3:6443 [fd00::1]:1 [fd00::2]", "10.1.2.3 [fd00::2]:1"),
            ("2.3,10.0.0.0/33,a b", "", "10.1.2.3"),
            ("a.example,*", "b.example 10.1.2.3", ""),
        ] {
            for (hosts, expected) in [(direct, None), (proxied, Some("p".to_owned()))] {
                for host in hosts.split_whitespace() {
                    let variables = [("https_proxy", "p:3128"), ("no_proxy", no_proxy)];
                    assert_eq!(chosen(&format!("https://{host}"), None, &variables), expected, "{no_proxy}: {host}");
                }
            }
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_is_always_used_and_each_scheme_has_its_variable() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "s"), ("HTTP_PROXY", "h"), ("NO_PROXY", "b.example")];
        assert_eq!(chosen("https://a.example", None, &variables).unwrap(), "s");
        assert_eq!(chosen("http://a.example", None, &variables).unwrap(), "h");
        for server in ["https://b.example", "https://127.0.0.1"] {
            assert_eq!(chosen(server, Some("socks5://own"), &variables).unwrap(), "own");
        }
    }
}
