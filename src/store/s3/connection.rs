//! Sets up the client of a bucket, and finds the key prefixes that hold its entries.

use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use object_store::ObjectStore;
use object_store::path::Path;
use tokio::task::block_in_place;

use super::address::BucketAddress;
use super::attempt::AttemptSender;
use super::client::{SigningService, build_client};
use super::credential_sources::CredentialChain;
use super::credentials::CredentialCache;
use super::errors::{convert_request_error, find_error_code};
use super::liveness::LivenessMonitor;
use super::profile::Profile;
use super::transport::build_http_client;
use crate::options::{Environment, S3Options};
use crate::store::{Collection, Key, Kind};

pub type Client = Arc<dyn ObjectStore>;

pub struct Connection {
    pub client: Client,
    pub liveness: Arc<LivenessMonitor>,
    /// Where entries are written.
    pub prefix: KeyPrefix,
    /// If the endpoint names the bucket, 0.2.0 wrote its entries here, with that name in front of the prefix.
    pub legacy_prefix: Option<KeyPrefix>,
}

pub struct KeyPrefix(String);

impl KeyPrefix {
    pub fn new(options: &S3Options) -> Self {
        Self(options.prefix.clone().unwrap_or_default())
    }

    pub fn object_path(&self, key: Key) -> Path {
        self.join(&key.relative_path())
    }

    pub fn collection_path(&self, collection: Collection) -> Path {
        self.join(collection.directory())
    }

    fn join(&self, relative_path: &str) -> Path {
        let segments = self.0.split('/').filter(|segment| !segment.is_empty()).chain([relative_path]);
        let path = segments.collect::<Vec<_>>().join("/");
        // `Path::parse` does not escape characters, and `validate_s3` rejects those that it would reject.
        Path::parse(&path).unwrap_or_else(|_| Path::from(path))
    }
}

impl Connection {
    /// Sends a request only if the endpoint may name the bucket.
    pub async fn open(options: &S3Options, environment: &Environment) -> io::Result<Self> {
        let profile = block_in_place(|| Profile::load(environment))?;
        let address = BucketAddress::resolve(options, environment, &profile)?;
        let http_client = block_in_place(|| build_http_client(environment, &profile, Some(&address.url)))?;
        let liveness = Arc::new(LivenessMonitor::new(http_client.clone(), address.url.clone()));
        let credential_chain = CredentialChain::new(environment, &address.region, http_client.clone());
        let service = SigningService {
            sender: Arc::new(AttemptSender::new(http_client, liveness.clone())),
            region: address.region.clone(),
            credentials: Arc::new(CredentialCache::new(credential_chain)),
        };
        let client = Arc::new(build_client(&options.bucket, &address.url, service.clone())?);
        let mut connection = Self { client, liveness, prefix: KeyPrefix::new(options), legacy_prefix: None };

        if let Some(parent_url) = address.find_parent_bucket_url(options)
            && (address.is_r2() || connection.is_inside_bucket().await?)
        {
            connection.client = Arc::new(build_client(&options.bucket, &parent_url, service)?);
            connection.legacy_prefix = Some(KeyPrefix(format!("{}/{}", options.bucket, connection.prefix.0)));
        }
        Ok(connection)
    }

    /// The prefixes to search, in order of precedence.
    pub fn list_prefixes(&self) -> impl DoubleEndedIterator<Item = &KeyPrefix> {
        [Some(&self.prefix), self.legacy_prefix.as_ref()].into_iter().flatten()
    }

    /// Whether the server parses the client's URL as an object, and so cannot list it. It can if it is a
    /// gateway whose own path or host name only happens to have the bucket's name.
    async fn is_inside_bucket(&self) -> io::Result<bool> {
        let mut listing =
            self.client.list(Some(&self.prefix.collection_path(Collection::Erased(Kind::Image))));
        let Some(Err(error)) = self.liveness.run_while_reachable(listing.next()).await? else {
            return Ok(false);
        };
        match find_error_code(&error).as_deref() {
            Some("NoSuchKey" | "NotImplemented") => Ok(true),
            // Saves and reads need no listing.
            Some("AccessDenied") => Ok(false),
            _ => Err(convert_request_error(&error)),
        }
    }
}
