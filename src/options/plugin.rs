//! The plugin's effective options. The plugin and the profile resolver both call this, so they cannot disagree.

use std::fmt;

use heck::ToLowerCamelCase as _;
use serde_json::Value;

use super::{MIB, Options, S3Options, option_table, validation};

/// Why an option was rejected. The message names the option.
#[derive(Debug, PartialEq, Eq)]
pub enum OptionError {
    /// An unknown key, or a value of the wrong type.
    Type(String),
    /// A value of the right type that its validator rejects.
    Range(String),
}

impl fmt::Display for OptionError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Type(message) | Self::Range(message)) = self;
        formatter.write_str(message)
    }
}

/// Applies the plugin's defaults, then the config of the built-in backend's row, then that of the plugin's row.
///
/// A null value is absent. An invalid entry of `inherited_config` is ignored, and one of `own_config` is an error.
pub fn resolve_plugin_options(
    inherited_config: &Value,
    own_config: &Value,
    host_has_request_images: bool,
) -> Result<Options, OptionError> {
    let mut options = Options { normalize: true, ..Options::default() };
    if !host_has_request_images {
        // Such a host sends the stored bytes to the model's provider, and accepts smaller uploads.
        options.max_message_image_bytes = 100 * MIB;
        options.normalized_image_max_dimension = 2000;
        options.normalized_image_max_bytes = 7 * MIB / 2;
    }
    if let Value::Object(fields) = inherited_config {
        for (key, value) in fields {
            // The built-in backend has options that this plugin lacks, and reports its own errors.
            let _ = set_option(&mut options, key, value);
        }
    }
    match own_config {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().try_for_each(|(key, value)| set_option(&mut options, key, value))?
        }
        _ => return Err(create_type_error("options", "an object")),
    }
    Ok(options)
}

macro_rules! define_option_setter {
    ($(#[doc = $doc:tt] $name:ident: $input_type:ident => $validator:ident -> $field_type:ty = $default:expr,)*) => {
        fn set_option(options: &mut Options, key: &str, value: &Value) -> Result<(), OptionError> {
            let name = format!("options.{}", key.escape_debug());
            match key {
                _ if value.is_null() => {}
                // A row already belongs to a profile.
                "profile" => return Err(create_unknown_key_error(&name)),
                $(_ if key == stringify!($name).to_lower_camel_case() => {
                    options.$name = validation::$validator($input_type::from_json(value, &name)?)
                        .map_err(|message| OptionError::Range(format!("{name}{message}")))?;
                })*
                _ => return Err(create_unknown_key_error(&name)),
            }
            Ok(())
        }
    };
}
option_table!(define_option_setter);

fn create_type_error(name: &str, expected_type: &str) -> OptionError {
    OptionError::Type(format!("{name} must be {expected_type}"))
}

fn create_unknown_key_error(name: &str) -> OptionError {
    OptionError::Type(format!("{name} is not a known option"))
}

/// Converts without coercion. `name` is the path of `value` in error messages.
trait FromJson: Sized {
    fn from_json(value: &Value, name: &str) -> Result<Self, OptionError>;
}

impl FromJson for f64 {
    fn from_json(value: &Value, name: &str) -> Result<Self, OptionError> {
        value.as_f64().ok_or_else(|| create_type_error(name, "a number"))
    }
}

impl FromJson for bool {
    fn from_json(value: &Value, name: &str) -> Result<Self, OptionError> {
        value.as_bool().ok_or_else(|| create_type_error(name, "true or false"))
    }
}

impl FromJson for String {
    fn from_json(value: &Value, name: &str) -> Result<Self, OptionError> {
        value.as_str().map(Self::from).ok_or_else(|| create_type_error(name, "a string"))
    }
}

impl FromJson for S3Options {
    fn from_json(value: &Value, name: &str) -> Result<Self, OptionError> {
        let mut fields = value.as_object().ok_or_else(|| create_type_error(name, "an object"))?.clone();
        fields.retain(|_, field| !field.is_null());
        let mut take_field = |key| {
            fields.remove(key).map(|field| String::from_json(&field, &format!("{name}.{key}"))).transpose()
        };
        let options = Self {
            bucket: take_field("bucket")?
                .ok_or_else(|| OptionError::Type(format!("{name}.bucket is missing")))?,
            prefix: take_field("prefix")?,
            endpoint: take_field("endpoint")?,
            region: take_field("region")?,
            addressing_style: take_field("addressingStyle")?,
        };
        match fields.keys().next() {
            Some(key) => Err(create_unknown_key_error(&format!("{name}.{}", key.escape_debug()))),
            None => Ok(options),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn own_options_override_inherited_ones_which_override_the_defaults() {
        let inherited = json!({
            "dshHome": "/inherited", "maxImageBytes": 1, "normalizedImageMaxDimension": 3,
            "maxImagesPerMessage": -1, "unknownKey": 1, "profile": "web",
        });
        let own = json!({ "dshHome": null, "maxImageBytes": 2 });
        let options = resolve_plugin_options(&inherited, &own, false).unwrap();
        assert_eq!(options.dsh_home.as_deref(), Some("/inherited"));
        assert_eq!(options.profile, None);
        assert_eq!(options.max_image_bytes, 2);
        assert_eq!(options.normalized_image_max_dimension, 3);
        assert_eq!(options.max_images_per_message, Options::default().max_images_per_message);
        assert_eq!(options.max_message_image_bytes, 100 * MIB);
        assert!(options.normalize);
    }

    #[test]
    fn an_invalid_own_option_is_an_error_that_names_it() {
        let get_error = |own| resolve_plugin_options(&Value::Null, &own, true).err().unwrap();
        for (own, expected) in [
            (json!([]), "options must be an object"),
            (json!({ "dshhome": "/a" }), "options.dshhome is not a known option"),
            (json!({ "profile": "web" }), "options.profile is not a known option"),
            (json!({ "allowWebp": "no" }), "options.allowWebp must be true or false"),
            (json!({ "s3": { "bucket": 2024 } }), "options.s3.bucket must be a string"),
            (json!({ "s3": { "prefix": "a" } }), "options.s3.bucket is missing"),
            (json!({ "s3": { "bucket": "a", "key": "b" } }), "options.s3.key is not a known option"),
        ] {
            assert_eq!(get_error(own), OptionError::Type(expected.into()));
        }
        assert!(matches!(get_error(json!({ "maxImageBytes": 0 })), OptionError::Range(_)));
    }
}
