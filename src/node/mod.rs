//! The Node-API binding, and the only code that uses napi. It converts values and delegates.
//! Doc comments on `#[napi]` items are copied to `index.d.ts`.

#![cfg_attr(test, allow(dead_code, reason = "napi registers nothing in a test build"))]

mod call;
mod errors;
mod files;
mod images;
mod maintenance;
mod options;
mod page;
mod plugin_context;
mod reports;
mod views;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use napi::{Env, Result, Unknown, bindgen_prelude::Object};
use napi_derive::napi;

use crate::error::Code;
use crate::maintenance::{Maintenance, open_store};
use crate::options::{Environment, Options, filter_environment};
use crate::runtime::spawn_call;
use crate::service::{CallerKind, Service};
use crate::store::Store;
use plugin_context::PluginContext;

/// The declarations keep these names, which `js/header.d.ts` defines.
type AttachmentId = String;
type ImageBytes = napi::bindgen_prelude::Uint8Array;
type ImageMediaType = &'static str;

/// The internal class that `js/store.ts` wraps as a `Store`.
#[napi]
pub struct NativeStore {
    options: Arc<Options>,
    store: Arc<Store>,
    service: Service,
    maintenance: Arc<Maintenance>,
}

#[napi]
impl NativeStore {
    /// Only the plugin passes `pluginContext`; `options` is then the config of its row.
    #[napi(constructor)]
    pub fn new(
        env: Env,
        options: Unknown,
        variables: Object,
        plugin_context: Option<PluginContext>,
    ) -> Result<Self> {
        let environment =
            filter_environment(Object::keys(&variables)?, |name| variables.get(name).ok().flatten());
        let caller_kind = match &plugin_context {
            None => CallerKind::Library,
            Some(context) if context.request_images => CallerKind::Host,
            Some(_) => CallerKind::HostWithoutRequestImages,
        };
        let options = match plugin_context {
            None => options::parse_options(env, options)?,
            Some(context) => context.resolve_options(env, options)?,
        };
        Self::from_options(options, &environment, caller_kind).map_err(|error| {
            errors::create_range_error(env, format!("{}.", error.to_string().trim_end_matches('.')))
        })
    }

    #[napi(getter)]
    pub fn root(&self) -> PathBuf {
        self.store.layout().root.clone()
    }

    #[napi(getter)]
    pub fn cache_root(&self) -> PathBuf {
        self.store.layout().cache_root.clone()
    }

    #[napi]
    pub fn release_threads(&self) {
        self.service.release_threads();
    }
}

impl NativeStore {
    /// Reads only configuration files. The harness home is recorded in the store in the background.
    fn from_options(
        mut options: Options,
        environment: &Environment,
        caller_kind: CallerKind,
    ) -> io::Result<Self> {
        let is_plugin = caller_kind != CallerKind::Library;
        let store = Arc::new(open_store(&mut options, environment, is_plugin)?);
        if is_plugin || store.harness_home() != store.layout().home {
            let store = store.clone();
            // Best effort: each save tries again, and fails if it cannot record the home.
            spawn_call(Code::WriteFailed, Box::pin(async move { store.record_harness_home().await }), drop);
        }
        let options = Arc::new(options);
        Ok(Self {
            service: Service::new(options.clone(), store.clone(), caller_kind),
            maintenance: Arc::new(Maintenance::new(options.clone(), store.clone(), environment.clone())),
            options,
            store,
        })
    }
}
