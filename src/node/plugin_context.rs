//! Converts the configs that the plugin passes to `NativeStore`.

use napi::bindgen_prelude::{FromNapiValue as _, JsObjectValue as _, Object};
use napi::{Env, JsValue as _, Result, Unknown, ValueType};
use napi_derive::napi;
use serde_json::{Number, Value};

use super::errors::{create_range_error, create_type_error};
use crate::options::{OptionError, Options, resolve_plugin_options};

/// A config and its `s3` object.
const MAX_OBJECT_DEPTH: usize = 2;

/// What the plugin knows about its host.
#[napi(object, object_to_js = false)]
pub struct PluginContext<'env> {
    /// Whether the host calls `readImageRequest`.
    pub request_images: bool,
    /// The evaluated config of the built-in backend's row.
    pub inherited: Option<Unknown<'env>>,
}

impl PluginContext<'_> {
    pub fn resolve_options(&self, env: Env, own_config: Unknown) -> Result<Options> {
        let inherited_config = self.inherited.map_or(Ok(Value::Null), |config| to_json(config, 0))?;
        resolve_plugin_options(&inherited_config, &to_json(own_config, 0)?, self.request_images).map_err(
            |error| match error {
                OptionError::Type(_) => create_type_error(env, format!("{error}.")),
                OptionError::Range(_) => create_range_error(env, format!("{error}.")),
            },
        )
    }
}

/// A value that no option accepts, such as a function or `NaN`, becomes an array, which none accepts either.
fn to_json(value: Unknown, depth: usize) -> Result<Value> {
    let invalid_value = Value::Array(Vec::new());
    Ok(match value.get_type()? {
        ValueType::Undefined | ValueType::Null => Value::Null,
        ValueType::Boolean => bool::from_unknown(value)?.into(),
        ValueType::Number => Number::from_f64(f64::from_unknown(value)?).map_or(invalid_value, Value::Number),
        ValueType::String => String::from_unknown(value)?.into(),
        ValueType::Object if depth < MAX_OBJECT_DEPTH && !Object::from_unknown(value)?.is_array()? => {
            let object = Object::from_unknown(value)?;
            let convert_field =
                |key: String| to_json(object.get_named_property(&key)?, depth + 1).map(|field| (key, field));
            Object::keys(&object)?.into_iter().map(convert_field).collect::<Result<_>>()?
        }
        _ => invalid_value,
    })
}
