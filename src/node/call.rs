//! Promises and cancellation. napi's async functions cannot reject with a custom `code`, and its
//! `AbortSignal` leaks.

use futures_util::{FutureExt, TryFutureExt};
use napi::bindgen_prelude::{PromiseRaw, ToNapiValue};
use napi::{Env, JsValue, Result};
use napi_derive::napi;
use tokio_util::sync::CancellationToken;

use super::errors::throw_on_error;
use crate::error::{self, Code};
use crate::runtime::{run_until_cancelled, spawn_call};

pub type Promise<T> = PromiseRaw<'static, T>;

/// A value that a promise can resolve to.
pub trait CallOutput: ToNapiValue + Send + 'static {}
impl<T: ToNapiValue + Send + 'static> CallOutput for T {}

/// A future that can run on the I/O runtime.
pub trait CallFuture<T>: Future<Output = error::Result<T>> + Send + 'static {}
impl<T, F: Future<Output = error::Result<T>> + Send + 'static> CallFuture<T> for F {}

/// The first argument of each method that returns a promise. An `AbortSignal`'s listener cancels it.
#[napi]
pub struct Call {
    pub(super) env: Env,
    pub(super) token: CancellationToken,
}

#[napi]
impl Call {
    #[napi(constructor)]
    pub fn new(env: Env) -> Self {
        Self { env, token: CancellationToken::new() }
    }

    #[napi]
    pub fn cancel(&self) {
        self.token.cancel();
    }

    #[napi(getter)]
    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Cancellation drops `future` at its next await point.
    pub fn spawn_read<T: 'static, R: CallOutput>(
        &self,
        future: impl CallFuture<T>,
        convert_output: fn(T) -> R,
    ) -> Result<Promise<R>> {
        let token = self.token.clone();
        let future = future.map_ok(convert_output).boxed();
        self.spawn_promise(Code::ReadFailed, async move { run_until_cancelled(&token, future).await })
    }

    /// `future` runs to completion. One that is cancellable must watch `token` itself.
    pub fn spawn_write<T: CallOutput>(&self, future: impl CallFuture<T>) -> Result<Promise<T>> {
        self.spawn_promise(Code::WriteFailed, future)
    }

    fn spawn_promise<T: CallOutput>(
        &self,
        error_code: Code,
        future: impl CallFuture<T>,
    ) -> Result<Promise<T>> {
        let (deferred, promise) = self.env.create_deferred()?;
        spawn_call(error_code, future.boxed(), |result| deferred.resolve(|env| throw_on_error(env, result)));
        Ok(PromiseRaw::new(self.env.raw(), promise.raw()))
    }
}
