//! Creates JavaScript errors. napi's own have no custom `code`, are never a `TypeError`, and quote the value.

use napi::bindgen_prelude::{FromNapiValue, FunctionRef, Object};
use napi::{Env, Error, JsRangeError, JsTypeError, JsValue, Result, Status, Unknown, ValueType};
use napi_derive::napi;

use super::AttachmentId;
use super::reports::ScopeGap;
use crate::maintenance::{Failure, Refusal};

/// The argument of the error factory.
#[napi(object, object_from_js = false)]
pub struct ErrorFields {
    pub message: String,
    #[napi(ts_type = "AttachmentErrorCode")]
    pub code: &'static str,
    pub attachment_id: Option<AttachmentId>,
    pub index: Option<u32>,
    pub cause_message: Option<String>,
    pub cause_code: Option<&'static str>,
    pub gaps: Option<Vec<ScopeGap>>,
}

impl From<crate::error::Error> for ErrorFields {
    fn from(error: crate::error::Error) -> Self {
        Self {
            code: error.code.as_str(),
            attachment_id: error.digest.map(|digest| digest.to_string()),
            index: error.index.map(|index| index as u32),
            cause_message: error.cause.as_ref().map(ToString::to_string),
            cause_code: error.system_code(),
            message: error.message,
            gaps: None,
        }
    }
}

impl From<Refusal> for ErrorFields {
    fn from(refusal: Refusal) -> Self {
        let gaps = refusal.gaps.iter().cloned().map(ScopeGap::from).collect();
        Self { gaps: Some(gaps), ..crate::error::Error::from(Failure::Refused(refusal)).into() }
    }
}

type ErrorFactory = FunctionRef<ErrorFields, Unknown<'static>>;

/// Registers the function that creates an `AttachmentError` on this thread.
#[napi(ts_args_type = "factory: (fields: ErrorFields) => Error")]
pub fn set_error_factory(env: Env, factory: ErrorFactory) -> Result<()> {
    env.set_instance_data(factory, (), |_| {})
}

/// Converts the error of `result` to an `AttachmentError`.
pub fn throw_on_error<T>(
    env: Env,
    result: std::result::Result<T, impl Into<crate::error::Error>>,
) -> Result<T> {
    result.or_else(|error| {
        let fields = ErrorFields::from(error.into());
        let factory = env.get_instance_data::<ErrorFactory>()?.ok_or(Error::from_reason(&fields.message))?;
        Err(factory.borrow_back(&env)?.call(fields)?.into())
    })
}

pub fn create_type_error(env: Env, message: String) -> Error {
    JsTypeError::from(Error::new("ERR_INVALID_ARG_TYPE", message)).into_unknown(env).into()
}

pub fn create_range_error(env: Env, message: String) -> Error {
    JsRangeError::from(Error::new("ERR_OUT_OF_RANGE", message)).into_unknown(env).into()
}

/// Converts the object `value` without coercion. `name` is the argument's name in error messages.
pub fn read_object<T: FromNapiValue>(env: Env, value: Unknown, name: &str) -> Result<T> {
    if value.get_type()? != ValueType::Object || Object::from_unknown(value)?.is_array()? {
        return Err(create_type_error(env, format!("{name} must be an object.")));
    }
    T::from_unknown(value).map_err(|error| {
        // napi has the property path only in its message, which ends like
        // "`f64` on S3Options.region on StoreOptions.s3", innermost first.
        let mut segments = error.reason.rsplit('`');
        let properties = segments
            .next()
            .unwrap_or_default()
            .rsplit(" on ")
            .filter_map(|property| property.split_once('.'));
        let path = properties.fold(name.to_owned(), |path, (_, key)| format!("{path}.{key}"));
        let message = match (error.status, segments.next()) {
            (Status::StringExpected, _) => format!("{path} must be a string."),
            (Status::NumberExpected, _) => format!("{path} must be a number."),
            (Status::BooleanExpected, _) => format!("{path} must be true or false."),
            (Status::InvalidArg, Some(key)) => format!("{path}.{key} is missing."),
            (Status::ArrayExpected, _) => format!("{path} must be an array."),
            _ => return error,
        };
        create_type_error(env, message)
    })
}
