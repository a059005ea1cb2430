//! A store's options, with their defaults and validators.

mod plugin;

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use imaging::normalize::ShrinkPolicy;

pub use plugin::{OptionError, resolve_plugin_options};

pub(crate) const MIB: u64 = 1 << 20;
const MAX_CONCURRENCY: u64 = 8;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// Every option, as `name: input type => validator -> field type = default`. [`Options`], the JavaScript
/// object and its declaration are generated from this table. napi would garble a `///` comment here.
macro_rules! option_table {
    ($define:ident) => {
        $define! {
            #[doc = " Objects are stored in `attachments/v1` under it. Default: `$DSH_HOME`, else `~/.dsh`."]
            dsh_home: String => validate_path -> Option<String> = None,
            #[doc = " Read `dshHome` and `s3` from this harness profile, when the store is created. Default: none."]
            profile: String => validate_path -> Option<String> = None,
            #[doc = " Maximum bytes in one image. Default: 50 MiB."]
            max_image_bytes: f64 => validate_positive -> u64 = 50 * MIB,
            #[doc = " Maximum images in one `saveImages` call. Default: 20."]
            max_images_per_message: f64 => validate_positive -> u64 = 20,
            #[doc = " Maximum bytes in one `saveImages` call. Default: 200 MiB."]
            max_message_image_bytes: f64 => validate_positive -> u64 = 200 * MIB,
            #[doc = " Maximum width times height. Default: 64,000,000, or 268,435,456 when normalizing."]
            max_image_pixels: f64 => validate_optional_limit -> Option<u64> = None,
            #[doc = " Maximum length of the longer side. Default: 65,535."]
            max_image_dimension: f64 => validate_positive -> u64 = 65_535,
            #[doc = " Large images decoded concurrently, from 1 to 8. Default: the cores available, at most 8."]
            image_compression_concurrency: f64 => validate_concurrency -> usize = detect_concurrency(),
            #[doc = " Store one upright 8-bit sRGB frame with no metadata. Default: `false`; `true` in the plugin."]
            normalize: bool => validate_flag -> bool = false,
            #[doc = " Maximum pixels in a normalized image. Default: 4,194,304."]
            normalized_image_max_pixels: f64 => validate_positive -> u64 = 2048 * 2048,
            #[doc = " Maximum length of the longer side of a normalized image. Default: 8,192."]
            normalized_image_max_dimension: f64 => validate_positive -> u64 = 8192,
            #[doc = " Maximum bytes in a normalized image. Default: 4 MiB."]
            normalized_image_max_bytes: f64 => validate_positive -> u64 = 4 * MIB,
            #[doc = " `false` makes normalized images PNG or JPEG only, as request images always are. Default: `true`."]
            allow_webp: bool => validate_flag -> bool = true,
            #[doc = " Minimum divisor of a request image's long side each time it exceeds the hard byte limit. Above 1. Default: 1.1."]
            request_image_min_shrink_factor: f64 => validate_shrink_factor -> f64 = ShrinkPolicy::DEFAULT.min_shrink_factor,
            #[doc = " Fraction of the hard byte limit that the next, smaller size aims for. Above 0 and at most 1. Default: 0.95."]
            request_image_byte_headroom: f64 => validate_fraction -> f64 = ShrinkPolicy::DEFAULT.byte_headroom,
            #[doc = " Maximum bytes of cached request images, with LRU eviction. Default: 1 GiB."]
            max_cache_bytes: f64 => validate_positive -> u64 = 1024 * MIB,
            #[doc = " Keep the source of an image that normalization drops pixels or frames from, for views. Default: `true`."]
            keep_sources: bool => validate_flag -> bool = true,
            #[doc = " Maximum bytes of kept sources, with LRU eviction. Default: 2 GiB."]
            max_source_bytes: f64 => validate_positive -> u64 = 2048 * MIB,
            #[doc = " Keep the durable copy in a bucket, with the home as its cache. Default: none."]
            s3: S3Options => validate_s3 -> Option<S3Options> = None,
        }
    };
}
pub(crate) use option_table;

macro_rules! define_options {
    ($(#[doc = $doc:tt] $name:ident: $input_type:ident => $validator:ident -> $field_type:ty = $default:expr,)*) => {
        /// A store's validated options. Limits apply to admission only, never to reads.
        #[derive(Clone)]
        pub struct Options {
            $(#[doc = $doc] pub $name: $field_type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    };
}
option_table!(define_options);

impl Options {
    /// The default `max_image_pixels`. With `normalize`, a larger image is admitted if it fits the memory budget.
    pub const DEFAULT_MAX_PIXELS: u64 = 64_000_000;

    /// How a request image is downscaled when it exceeds the hard byte limit.
    pub fn shrink_policy(&self) -> ShrinkPolicy {
        ShrinkPolicy {
            min_shrink_factor: self.request_image_min_shrink_factor,
            byte_headroom: self.request_image_byte_headroom,
        }
    }

    /// The effective `max_image_pixels`.
    pub fn pixel_limit(&self) -> u64 {
        self.max_image_pixels.unwrap_or(if self.normalize { 1 << 28 } else { Self::DEFAULT_MAX_PIXELS })
    }
}

fn detect_concurrency() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MAX_CONCURRENCY as usize)
}

/// The location of a bucket.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct S3Options {
    /// The bucket name, without a scheme or a prefix.
    pub bucket: String,
    /// The key prefix in front of `objects/` and `file-objects/`.
    pub prefix: Option<String>,
    /// The URL of a server other than AWS.
    pub endpoint: Option<String>,
    /// The region in request signatures.
    pub region: Option<String>,
    /// `virtual` puts the bucket name in the host name, `path` in the path, and `custom-domain` in neither.
    pub addressing_style: Option<String>,
}

impl S3Options {
    /// Whether `endpoint` stands for the bucket itself.
    pub fn has_custom_domain(&self) -> bool {
        self.addressing_style.as_deref() == Some("custom-domain")
    }
}

/// The caller's non-empty environment variables that this crate reads.
pub type Environment = BTreeMap<String, String>;

/// Selects from the caller's variables rather than the process's, because a worker thread has its own.
pub fn filter_environment(names: Vec<String>, get_value: impl Fn(&str) -> Option<String>) -> Environment {
    let proxy_names = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"];
    let fixed_names = ["DSH_HOME", "NODE_EXTRA_CA_CERTS"].into_iter().chain(proxy_names).map(str::to_owned);
    let names = names.into_iter().filter(|name| name.starts_with("AWS_")).chain(fixed_names);
    let variables = names.filter_map(|name| get_value(&name).map(|value| (name, value)));
    variables.filter(|(_, value)| !value.is_empty()).collect()
}

/// Returns `None` unless `number` is a non-negative JavaScript safe integer.
pub fn to_safe_integer(number: f64) -> Option<u64> {
    (number.fract() == 0.0 && (0.0..=MAX_SAFE_INTEGER).contains(&number)).then_some(number as u64)
}

/// The validators of the option table. The caller prepends the option's name to an error message.
pub mod validation {
    use super::{MAX_CONCURRENCY, S3Options, to_safe_integer};

    type Validated<T> = Result<T, String>;

    /// Accepts a positive safe integer.
    pub fn validate_positive(value: f64) -> Validated<u64> {
        let integer = to_safe_integer(value).filter(|&integer| integer > 0);
        integer.ok_or_else(|| format!(" must be a positive integer, got {value}"))
    }

    /// As [`validate_positive`], for a limit whose default depends on other options.
    pub fn validate_optional_limit(value: f64) -> Validated<Option<u64>> {
        validate_positive(value).map(Some)
    }

    /// Accepts a thread count from 1 to 8.
    pub fn validate_concurrency(value: f64) -> Validated<usize> {
        match to_safe_integer(value) {
            Some(thread_count @ 1..=MAX_CONCURRENCY) => Ok(thread_count as usize),
            _ => Err(format!(" must be an integer from 1 to {MAX_CONCURRENCY}, got {value}")),
        }
    }

    /// Accepts a finite divisor above 1.
    pub fn validate_shrink_factor(value: f64) -> Validated<f64> {
        let is_valid = value.is_finite() && value > 1.0;
        is_valid.then_some(value).ok_or_else(|| format!(" must be a finite number above 1, got {value}"))
    }

    /// Accepts a number in (0, 1].
    pub fn validate_fraction(value: f64) -> Validated<f64> {
        let is_valid = value > 0.0 && value <= 1.0;
        is_valid
            .then_some(value)
            .ok_or_else(|| format!(" must be a number above 0 and at most 1, got {value}"))
    }

    /// Accepts both values.
    pub fn validate_flag(value: bool) -> Validated<bool> {
        Ok(value)
    }

    /// Accepts a directory path or a profile name.
    pub fn validate_path(value: String) -> Validated<Option<String>> {
        let is_valid = !value.trim().is_empty() && !value.contains('\0');
        is_valid.then_some(Some(value)).ok_or_else(|| " must not be blank or contain a NUL".to_owned())
    }

    /// Each field becomes part of a URL. Errors omit the value, since a misplaced URL may contain credentials.
    pub fn validate_s3(options: S3Options) -> Validated<Option<S3Options>> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
        };
        let is_prefix = |prefix: &str| {
            prefix
                .split('/')
                .all(|segment| !matches!(segment, "." | "..") && !segment.contains(char::is_control))
        };
        let is_url = |url: &str| {
            let address = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
            !address.is_empty() && address.chars().all(|c| c.is_ascii_graphic() && !"@?#".contains(c))
        };
        let message = if !is_name(&options.bucket) {
            ".bucket must be a name of letters, digits, dots, hyphens and underscores"
        } else if !options.region.as_deref().is_none_or(is_name) {
            ".region must be a name of letters, digits, dots, hyphens and underscores"
        } else if !options.prefix.as_deref().is_none_or(is_prefix) {
            ".prefix must have no control character and no . or .. segment"
        } else if !options.endpoint.as_deref().is_none_or(is_url) {
            ".endpoint must be an https:// or http:// URL with no credentials or query"
        } else if !matches!(
            options.addressing_style.as_deref(),
            None | Some("path" | "virtual" | "custom-domain")
        ) {
            ".addressingStyle must be path or virtual, or custom-domain if the endpoint stands for the bucket"
        } else if options.has_custom_domain() && options.endpoint.is_none() {
            ".endpoint must be set if addressingStyle is custom-domain"
        } else {
            return Ok(Some(options));
        };
        Err(message.to_owned())
    }
}

/// Expands a leading `~` in `path`. Returns `None` if there is one and the user has no home directory.
pub fn expand_home(path: &str) -> Option<PathBuf> {
    match Path::new(path).strip_prefix("~") {
        Ok(relative_path) => Some(std::env::home_dir()?.join(relative_path)),
        Err(_) => Some(path.into()),
    }
}

/// Returns the harness home as an absolute path: `configured`, else `DSH_HOME`, else `~/.dsh`.
pub fn resolve_home(configured: Option<&str>, environment: &Environment) -> io::Result<PathBuf> {
    let variable = environment.get("DSH_HOME").map(String::as_str).filter(|home| !home.trim().is_empty());
    let expanded = expand_home(configured.or(variable).unwrap_or("~/.dsh")).ok_or_else(|| {
        io::Error::other("dshHome cannot be resolved, since this user has no home directory; set DSH_HOME")
    })?;
    // `..` is resolved lexically, as in Node's `path.resolve`, to get the same directory as the harness.
    let mut home = PathBuf::new();
    for component in std::path::absolute(expanded)?.components() {
        if component == Component::ParentDir {
            home.pop();
        } else {
            home.push(component);
        }
    }
    Ok(home)
}
