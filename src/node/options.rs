//! The options of `createStore`, generated from `option_table!`.

use heck::ToLowerCamelCase;
use napi::bindgen_prelude::{JsObjectValue, Object};
use napi::{Env, Result, Unknown};
use napi_derive::napi;

use super::NativeStore;
use super::errors::{create_range_error, create_type_error, read_object};
use crate::options::{self, Options, option_table, validation};
use imaging::format::MediaType;

const S3_FIELD_NAMES: [&str; 5] = ["bucket", "prefix", "endpoint", "region", "addressing_style"];

macro_rules! define_store_options {
    ($(#[doc = $doc:tt] $name:ident: $input_type:ident => $validator:ident -> $field_type:ty = $default:expr,)*) => {
        /// Settings for `createStore` and for the plugin. Every count and size is a positive integer.
        #[napi(object, object_to_js = false)]
        pub struct StoreOptions {
            $(#[doc = $doc] pub $name: Option<$input_type>,)*
        }

        pub fn parse_options(env: Env, value: Unknown) -> Result<Options> {
            let input: StoreOptions = read_object(env, value, "options")?;
            let object = reject_unknown_keys(env, value, "options", &[$(stringify!($name)),*])?;
            if input.s3.is_some() {
                reject_unknown_keys(env, object.get_named_property("s3")?, "options.s3", &S3_FIELD_NAMES)?;
            }
            let mut options = Options::default();
            $(if let Some(value) = input.$name {
                options.$name = validation::$validator(value.into()).map_err(|message| {
                    let key = stringify!($name).to_lower_camel_case();
                    create_range_error(env, format!("options.{key}{message}."))
                })?;
            })*
            Ok(options)
        }
    };
}
option_table!(define_store_options);

/// The location of a bucket. Credentials come from the standard AWS sources, never from here.
#[napi(object, object_to_js = false, js_name = "S3Options")]
pub struct S3Options {
    pub bucket: String,
    /// The key prefix in front of `objects/` and `file-objects/`. Default: none.
    pub prefix: Option<String>,
    /// For a server other than AWS. Default: `$AWS_ENDPOINT_URL`, else the AWS profile's.
    pub endpoint: Option<String>,
    /// Default: `$AWS_REGION`, else the AWS profile's, else `us-east-1`.
    pub region: Option<String>,
    /// Whether the bucket's name goes in the path or in the host name, or `endpoint` stands for the bucket
    /// itself. Default: what the provider needs.
    #[napi(ts_type = "'path' | 'virtual' | 'custom-domain'")]
    pub addressing_style: Option<String>,
}

impl From<S3Options> for options::S3Options {
    fn from(S3Options { bucket, prefix, endpoint, region, addressing_style }: S3Options) -> Self {
        Self { bucket, prefix, endpoint, region, addressing_style }
    }
}

/// The admission limits; see `StoreOptions`. A value equal to a limit passes.
#[napi(object, object_from_js = false)]
pub struct ImageLimits {
    pub max_image_bytes: f64,
    pub max_images_per_message: f64,
    pub max_message_image_bytes: f64,
    pub max_image_pixels: f64,
    pub max_image_dimension: f64,
    #[napi(ts_type = "readonly ImageMediaType[]")]
    pub media_types: Vec<&'static str>,
}

#[napi]
impl NativeStore {
    #[napi(getter)]
    pub fn image_limits(&self) -> ImageLimits {
        let options = &self.options;
        ImageLimits {
            max_image_bytes: options.max_image_bytes as f64,
            max_images_per_message: options.max_images_per_message as f64,
            max_message_image_bytes: options.max_message_image_bytes as f64,
            max_image_pixels: options.pixel_limit() as f64,
            max_image_dimension: options.max_image_dimension as f64,
            media_types: MediaType::ALL.map(MediaType::as_str).into(),
        }
    }
}

/// Fails if the object `value` has a key that is not the camel case of one of `field_names`.
pub fn reject_unknown_keys<'env>(
    env: Env,
    value: Unknown<'env>,
    name: &str,
    field_names: &[&str],
) -> Result<Object<'env>> {
    let object = read_object(env, value, name)?;
    let is_known = |key: &String| field_names.iter().any(|field| field.to_lower_camel_case() == *key);
    match Object::keys(&object)?.iter().find(|key| !is_known(key)) {
        Some(key) => {
            Err(create_type_error(env, format!("{name}.{} is not a known option.", key.escape_debug())))
        }
        None => Ok(object),
    }
}
