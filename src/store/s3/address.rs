//! Resolves the bucket URL and the signing region from the options, or else as the AWS CLI does.

use std::io;

use reqwest::Url;

use super::profile::Profile;
use crate::options::{Environment, S3Options, validation::validate_s3};

const R2_DOMAIN_SUFFIX: &str = ".r2.cloudflarestorage.com";

pub struct BucketAddress {
    /// The base URL to which object keys are appended.
    pub url: Url,
    pub region: String,
}

/// The settings that a provider's host name implies.
#[derive(Default)]
struct Provider<'a> {
    region: Option<&'a str>,
    needs_virtual_hosting: bool,
}

impl BucketAddress {
    pub fn resolve(options: &S3Options, environment: &Environment, profile: &Profile) -> io::Result<Self> {
        let get_setting = |variables: &[&str], keys: &[&str]| {
            let variable = variables.iter().find_map(|&name| environment.get(name).map(String::as_str));
            variable.or_else(|| keys.iter().find_map(|key| profile.get(key))).map(str::to_owned)
        };
        let is_enabled = |key: &str| {
            let flag =
                get_setting(&[&format!("AWS_{}", key.to_ascii_uppercase())], &[&format!("s3.{key}"), key]);
            flag.is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
        };
        let endpoint = options.endpoint.clone().or_else(|| {
            let variables = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
            get_setting(&variables, &["s3.endpoint_url", "endpoint_url"])
                .filter(|_| !is_enabled("ignore_configured_endpoint_urls"))
        });
        let region = options
            .region
            .clone()
            .or_else(|| get_setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], &["region"]));
        let addressing_style = options.addressing_style.as_deref().or(profile.get("s3.addressing_style"));

        // Settings from the environment and the profile also become part of the URL.
        validate_s3(S3Options { endpoint: endpoint.clone(), region: region.clone(), ..options.clone() })
            .map_err(|message| io::Error::other(format!("the AWS settings' {}", &message[1..])))?;
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        let is_amazon = endpoint.is_none();
        let endpoint_url = endpoint.unwrap_or_else(|| {
            format_amazon_endpoint(
                &region,
                is_enabled("use_fips_endpoint"),
                is_enabled("use_dualstack_endpoint"),
            )
        });
        let endpoint_url = Url::parse(&endpoint_url)
            .map_err(|error| io::Error::other(format!("the endpoint is not a valid URL ({error})")))?;

        let provider = Provider::from_host(endpoint_url.domain().unwrap_or_default());
        let is_virtual_hosted = match addressing_style {
            Some("virtual") => true,
            Some("path") => false,
            _ => provider.needs_virtual_hosting || (is_amazon && is_host_label(&options.bucket)),
        };
        // A region from the AWS settings does not apply to another provider.
        let region = options.region.as_deref().or(provider.region).map_or(region, str::to_owned);
        // These providers' consoles show an endpoint that already starts with the bucket name.
        let host_includes_bucket = provider.needs_virtual_hosting
            && endpoint_url.domain().and_then(|host| host.split('.').next()) == Some(&options.bucket);
        let url = if options.has_custom_domain() || (is_virtual_hosted && host_includes_bucket) {
            endpoint_url
        } else {
            build_bucket_url(endpoint_url, &options.bucket, is_virtual_hosted)?
        };
        Ok(Self { url, region })
    }

    /// Returns `url` without the bucket name that was appended to it, if the rest names the bucket too. R2's
    /// dashboard shows such an endpoint.
    pub fn find_parent_bucket_url(&self, options: &S3Options) -> Option<Url> {
        let suffix = format!("/{}", options.bucket);
        let parent_path = self.url.path().strip_suffix(&suffix).filter(|_| !options.has_custom_domain())?;
        let host_names_bucket =
            self.url.domain().is_some_and(|host| host.starts_with(&format!("{}.", options.bucket)));
        let mut parent_url = self.url.clone();
        parent_url.set_path(parent_path);
        (parent_path.ends_with(&suffix) || (parent_path.is_empty() && host_names_bucket))
            .then_some(parent_url)
    }

    pub fn is_r2(&self) -> bool {
        self.url.domain().is_some_and(|host| host.ends_with(R2_DOMAIN_SUFFIX))
    }
}

impl<'a> Provider<'a> {
    fn from_host(host: &'a str) -> Self {
        let mut labels = host.rsplit('.').skip(2);
        if host.ends_with(R2_DOMAIN_SUFFIX) {
            Self { region: Some("auto"), needs_virtual_hosting: false }
        } else if host.ends_with(".myqcloud.com") {
            // Tencent COS: cos.REGION.myqcloud.com
            Self { region: labels.next().filter(|label| label.contains('-')), needs_virtual_hosting: true }
        } else if host.ends_with(".aliyuncs.com") {
            // Aliyun OSS: s3.oss-REGION.aliyuncs.com, optionally with -internal, or REGION.oss.aliyuncs.com.
            let region = match labels.next() {
                Some("oss") => labels.next().filter(|label| label.contains('-')),
                label => label.and_then(|label| label.trim_end_matches("-internal").strip_prefix("oss-")),
            };
            Self {
                region: region.filter(|region| !region.starts_with("accelerate")),
                needs_virtual_hosting: true,
            }
        } else {
            Self::default()
        }
    }
}

fn format_amazon_endpoint(region: &str, use_fips: bool, use_dual_stack: bool) -> String {
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    let fips_suffix = if use_fips { "-fips" } else { "" };
    let dual_stack_label = if use_dual_stack { ".dualstack" } else { "" };
    format!("https://s3{fips_suffix}{dual_stack_label}.{region}.{domain}")
}

/// A dot would make a host name that Amazon's certificate does not cover.
fn is_host_label(bucket: &str) -> bool {
    bucket.len() <= 63 && bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// An endpoint that is an IP address is always path-style.
fn build_bucket_url(mut endpoint_url: Url, bucket: &str, is_virtual_hosted: bool) -> io::Result<Url> {
    match endpoint_url.domain().filter(|_| is_virtual_hosted).map(|host| format!("{bucket}.{host}")) {
        Some(host) => endpoint_url.set_host(Some(&host)).map_err(io::Error::other)?,
        None => endpoint_url.set_path(&format!("{}/{bucket}", endpoint_url.path().trim_end_matches('/'))),
    }
    Ok(endpoint_url)
}

#[cfg(test)]
mod tests {
    use super::{BucketAddress, Profile, S3Options};

    /// `settings` lists options and variables as `name=value`. Returns the URL, the region, and any parent URL.
    fn resolve_address(settings: &str, config: &str) -> Result<String, String> {
        let pairs = settings.split_whitespace().filter_map(|setting| setting.split_once('='));
        let variables: super::Environment = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let options = S3Options {
            bucket: variables.get("bucket").cloned().unwrap_or("b".into()),
            prefix: None,
            endpoint: variables.get("endpoint").cloned(),
            region: variables.get("region").cloned(),
            addressing_style: variables.get("style").cloned(),
        };
        let profile = Profile::parse("default", &format!("[default]\n{config}"), "").unwrap();
        let address =
            BucketAddress::resolve(&options, &variables, &profile).map_err(|error| error.to_string())?;
        let parent_url = address.find_parent_bucket_url(&options).map(|url| format!(" {url}"));
        Ok(format!("{} {}{}", address.url, address.region, parent_url.unwrap_or_default()))
    }

    #[test]
    fn each_provider_needs_only_bucket_region_and_endpoint() {
        for (settings, expected) in [
            ("", "https://b.s3.us-east-1.amazonaws.com/ us-east-1"),
            ("bucket=a.b region=eu-west-1", "https://s3.eu-west-1.amazonaws.com/a.b eu-west-1"),
            ("region=cn-north-1", "https://b.s3.cn-north-1.amazonaws.com.cn/ cn-north-1"),
            ("AWS_USE_DUALSTACK_ENDPOINT=true", "https://b.s3.dualstack.us-east-1.amazonaws.com/ us-east-1"),
            (
                "endpoint=https://s3.oss-cn-beijing.aliyuncs.com",
                "https://b.s3.oss-cn-beijing.aliyuncs.com/ cn-beijing",
            ),
            (
                "endpoint=https://b.oss-cn-beijing-internal.aliyuncs.com/",
                "https://b.oss-cn-beijing-internal.aliyuncs.com/ cn-beijing",
            ),
            (
                "bucket=b-125 endpoint=https://cos.ap-guangzhou.myqcloud.com",
                "https://b-125.cos.ap-guangzhou.myqcloud.com/ ap-guangzhou",
            ),
            (
                "endpoint=https://a1.r2.cloudflarestorage.com AWS_REGION=eu-west-1",
                "https://a1.r2.cloudflarestorage.com/b auto",
            ),
            ("endpoint=http://minio:9000/s3/ region=own", "http://minio:9000/s3/b own"),
            (
                "endpoint=https://cn-beijing.oss.aliyuncs.com",
                "https://b.cn-beijing.oss.aliyuncs.com/ cn-beijing",
            ),
            ("endpoint=https://b.example/b style=custom-domain region=own", "https://b.example/b own"),
        ] {
            assert_eq!(resolve_address(settings, "").as_deref(), Ok(expected));
        }
    }

    #[test]
    fn an_endpoint_that_names_the_bucket_gives_a_parent_url() {
        for (settings, expected) in [
            ("endpoint=http://host/b/", "http://host/b/b us-east-1 http://host/b"),
            ("endpoint=http://host/b style=virtual", "http://b.host/b us-east-1 http://b.host/"),
            (
                "endpoint=https://a1.eu.r2.cloudflarestorage.com/b",
                "https://a1.eu.r2.cloudflarestorage.com/b/b auto https://a1.eu.r2.cloudflarestorage.com/b",
            ),
            ("endpoint=http://b.host", "http://b.host/b us-east-1 http://b.host/"),
            ("endpoint=http://ab.host/ab", "http://ab.host/ab/b us-east-1"),
        ] {
            assert_eq!(resolve_address(settings, "").as_deref(), Ok(expected));
        }
    }

    #[test]
    fn precedence_is_options_then_variables_then_profile() {
        let config = "region = r3\nendpoint_url = http://profile\ns3 =\n  addressing_style = virtual";
        for (settings, expected) in [
            ("", "http://b.profile/ r3"),
            ("style=path AWS_DEFAULT_REGION=r2", "http://profile/b r2"),
            ("AWS_ENDPOINT_URL=http://all AWS_REGION=r1 AWS_DEFAULT_REGION=r2", "http://b.all/ r1"),
            ("AWS_ENDPOINT_URL=http://all AWS_ENDPOINT_URL_S3=http://10.0.0.1", "http://10.0.0.1/b r3"),
            ("endpoint=http://own region=r0 AWS_ENDPOINT_URL_S3=http://s3 AWS_REGION=r1", "http://b.own/ r0"),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=TRUE", "https://b.s3.r3.amazonaws.com/ r3"),
        ] {
            assert_eq!(resolve_address(settings, config).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn variables_are_validated_like_options() {
        assert!(resolve_address("AWS_REGION=example.test/", "").unwrap_err().contains("region must be"));
        assert!(resolve_address("AWS_ENDPOINT_URL=minio:9000", "").unwrap_err().contains("endpoint must be"));
    }
}
