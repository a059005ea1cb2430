//! Builds the HTTP client, with its root certificates and proxies.

use std::time::Duration;
use std::{fs, io};

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url};

use super::errors::convert_setup_error;
use super::profile::Profile;
use crate::options::{Environment, expand_home};

/// Includes the name lookup, in which each name server that is down takes five seconds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(11);
/// The instance and container metadata services, whose responses contain credentials.
const METADATA_SERVICE_RANGES: [&str; 2] = ["169.254.0.0/16", "fd00:ec2::/32"];

/// Sets no total timeout, since a download may be long; `AttemptSender` detects stalls. Without `bucket_url`, the
/// client is for a metadata service and uses no proxy.
pub fn build_http_client(
    environment: &Environment,
    profile: &Profile,
    bucket_url: Option<&Url>,
) -> io::Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .http1_only()
        // A redirect would send an object to a server that is not configured.
        .redirect(Policy::none());
    let mut builder = with_root_certificates(builder.no_proxy(), environment, profile)?;
    if let Some(bucket_url) = bucket_url {
        builder = with_proxies(builder, environment, bucket_url)?;
    }
    builder.build().map_err(convert_setup_error)
}

fn with_root_certificates(
    builder: ClientBuilder,
    environment: &Environment,
    profile: &Profile,
) -> io::Result<ClientBuilder> {
    // Node warns about an unusable file and continues, so the error is ignored here too.
    let extra_roots = environment.get("NODE_EXTRA_CA_CERTS").and_then(|path| read_certificates(path).ok());
    let builder = builder.tls_certs_merge(extra_roots.unwrap_or_default());
    if let Some(bundle) = environment.get("AWS_CA_BUNDLE").map(String::as_str).or(profile.get("ca_bundle")) {
        let convert_error = |error| io::Error::other(format!("the AWS CA bundle cannot be used ({error})"));
        return Ok(builder.tls_certs_only(read_certificates(bundle).map_err(convert_error)?));
    }
    Ok(if cfg!(target_os = "android") {
        // Android's root store is accessible only through a JVM.
        builder.tls_certs_only(load_public_roots()?)
    } else if cfg!(target_os = "linux") {
        // A minimal container image has no root store.
        builder.tls_certs_merge(load_public_roots()?)
    } else {
        builder
    })
}

fn load_public_roots() -> io::Result<Vec<Certificate>> {
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|root| Certificate::from_der(root));
    roots.collect::<Result<_, _>>().map_err(convert_setup_error)
}

fn read_certificates(path: &str) -> io::Result<Vec<Certificate>> {
    let pem = fs::read(expand_home(path).ok_or(io::ErrorKind::NotFound)?)?;
    let certificates =
        Certificate::from_pem_bundle(&pem).ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| io::Error::other("it holds no PEM certificate"))
}

/// As in the AWS CLI, a lower-case variable takes precedence over the upper-case one.
fn with_proxies(
    mut builder: ClientBuilder,
    environment: &Environment,
    bucket_url: &Url,
) -> io::Result<ClientBuilder> {
    let get_variable = |name: &str| environment.get(&name.to_ascii_lowercase()).or(environment.get(name));
    let Some(no_proxy) = normalize_no_proxy(get_variable("NO_PROXY").map_or("", String::as_str), bucket_url)
    else {
        return Ok(builder);
    };
    let proxies = [
        ("HTTPS_PROXY", get_variable("HTTPS_PROXY").map(Proxy::https)),
        ("HTTP_PROXY", get_variable("HTTP_PROXY").map(Proxy::http)),
    ];
    for (name, proxy) in proxies {
        let Some(proxy) = proxy else { continue };
        // The error omits the URL, which may contain a password.
        let proxy = proxy.map_err(|_| convert_setup_error(format!("{name} is not a URL")))?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&no_proxy)));
    }
    Ok(builder)
}

/// Rewrites `*.domain` and `host:port`, which reqwest does not support. `None` means that every host matches.
fn normalize_no_proxy(no_proxy: &str, bucket_url: &Url) -> Option<String> {
    let port_suffix = format!(":{}", bucket_url.port_or_known_default().unwrap_or_default());
    let mut hosts = METADATA_SERVICE_RANGES.to_vec();
    for entry in no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let entry = entry.strip_suffix(&port_suffix).unwrap_or(entry).trim_start_matches('*');
        hosts.push(Some(entry).filter(|entry| !entry.is_empty())?);
    }
    Some(hosts.join(",").to_ascii_lowercase())
}
