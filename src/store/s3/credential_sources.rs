//! Loads credentials from the same sources as the AWS CLI, in the same order.
//!
//! Only the first configured source is used. Falling back after an error would assume a different identity.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use object_store::aws::AwsCredential;
use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, SSOCredentialProvider, SharedConfig,
};
use reqsign_core::{Context, ProvideCredentialDyn, StaticEnv};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_http_send_reqwest::ReqwestHttpSend;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::credential_process::{CommandRunner, PROCESS_TIMEOUT, create_login_provider, create_provider};
use super::profile::Profile;
use super::transport::build_http_client;
use crate::options::Environment;

const SERVICE_TIMEOUT: Duration = Duration::from_secs(9);
const KEY_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
pub const CONTAINER_VARIABLES: [&str; 2] =
    ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
/// The profile settings that select an identity, each with the other setting that it requires.
const PARTIAL_SETTINGS: [(&str, &str); 7] = [
    ("aws_access_key_id", "aws_secret_access_key"),
    ("aws_secret_access_key", "aws_access_key_id"),
    ("aws_session_token", "aws_access_key_id"),
    ("sso_session", "sso_account_id"),
    ("sso_start_url", "sso_account_id"),
    ("source_profile", "role_arn"),
    ("web_identity_token_file", "role_arn"),
];

/// The reason why no credentials were loaded. It never contains a secret.
#[derive(Clone, Debug)]
pub struct CredentialsError(pub String);

pub struct LoadedCredentials {
    pub keys: AwsCredential,
    pub expires_at: Option<SystemTime>,
}

pub struct CredentialChain {
    environment: Environment,
    context: Context,
    /// Reused across loads, because it caches the session token that it has refreshed.
    sso_provider: SSOCredentialProvider,
}

impl CredentialChain {
    /// `region` selects the STS endpoint for assuming a role.
    pub fn new(environment: &Environment, region: &str, http_client: reqwest::Client) -> Self {
        let mut variables: HashMap<_, _> = environment.clone().into_iter().collect();
        // reqsign reads these settings only from these variables.
        let defaults = [
            ("AWS_REGION", Some(region.to_owned())),
            ("AWS_PROFILE", variables.get("AWS_DEFAULT_PROFILE").cloned()),
            (
                "AWS_SSO_ENDPOINT",
                variables.get("AWS_ENDPOINT_URL_SSO").map(|url| format!("{url}/federation/credentials")),
            ),
        ];
        for (name, value) in defaults {
            if let Some(value) = value {
                variables.entry(name.to_owned()).or_insert(value);
            }
        }
        let context = Context::new()
            .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: variables })
            .with_file_read(TokioFileRead)
            .with_http_send(create_http_sender(http_client))
            .with_command_execute(CommandRunner::default())
            .with_crypto(RustCryptoProvider::new());
        Self { environment: environment.clone(), context, sso_provider: SSOCredentialProvider::new() }
    }

    /// Rereads the profile, since its keys may have been rotated.
    pub async fn load_credentials(&self) -> Result<LoadedCredentials, CredentialsError> {
        let get_variable = |name: &str| self.environment.get(name).map(String::as_str);
        if let Some(keys) = read_static_keys(get_variable) {
            return Ok(keys);
        }
        let profile = block_in_place(|| Profile::load(&self.environment))?;
        let is_any_set =
            |names: &[&str]| names.iter().any(|name| get_variable(name).or(profile.get(name)).is_some());

        let context = &self.context;
        if is_any_set(&["role_arn"]) {
            if block_in_place(|| profile.load_source_profile(&self.environment))
                .is_some_and(|source| has_only_login_session(&source))
            {
                return self.load_login_session(&profile).await;
            }
            // reqsign would skip a file or a line that it cannot parse, and fall back to the instance role.
            let parsed_profile = SharedConfig::new()
                .load(context)
                .await
                .map_err(|error| CredentialsError(error.to_string()))?;
            if parsed_profile.get("role_arn").is_none() {
                return Err(CredentialsError(format!(
                    "the role_arn of the AWS profile {:?} cannot be parsed; write it as \"role_arn = ARN\"",
                    profile.name
                )));
            }
            let max_duration = PROCESS_TIMEOUT + SERVICE_TIMEOUT;
            load_from_provider(
                "the profile's role_arn",
                &DefaultCredentialProvider::new(),
                context,
                max_duration,
            )
            .await
        } else if is_any_set(&["AWS_WEB_IDENTITY_TOKEN_FILE"]) {
            let provider = AssumeRoleWithWebIdentityCredentialProvider::new();
            load_from_provider("the web identity token", &provider, context, SERVICE_TIMEOUT).await
        } else if is_any_set(&["sso_account_id", "sso_role_name"]) {
            let result = load_from_provider("SSO", &self.sso_provider, context, SERVICE_TIMEOUT).await;
            result.map_err(|CredentialsError(reason)| {
                CredentialsError(format!("{reason}; run \"aws sso login\""))
            })
        } else if let Some(keys) = read_static_keys(|name| profile.get(&name.to_ascii_lowercase())) {
            Ok(keys)
        } else if let Some(command) = profile.get("credential_process") {
            let (provider, runner) = create_provider(command);
            let context = context.clone().with_command_execute(runner);
            load_from_provider("the profile's credential_process", &provider, &context, Duration::MAX).await
        } else if has_only_login_session(&profile) {
            self.load_login_session(&profile).await
        } else if let Some(reason) = self.describe_partial_settings(&profile) {
            Err(CredentialsError(reason))
        } else if is_any_set(&CONTAINER_VARIABLES) {
            let context = self.create_direct_context(&profile)?;
            load_from_provider(
                "the container's role",
                &ECSCredentialProvider::new(),
                &context,
                SERVICE_TIMEOUT,
            )
            .await
        } else {
            let context = self.create_direct_context(&profile)?;
            let result = load_from_provider(
                "the instance's role",
                &IMDSv2CredentialProvider::new(),
                &context,
                SERVICE_TIMEOUT,
            )
            .await;
            let reason = "no AWS credentials were found in the environment, the AWS profile or a role";
            result.map_err(|_| CredentialsError(reason.to_owned()))
        }
    }

    async fn load_login_session(&self, profile: &Profile) -> Result<LoadedCredentials, CredentialsError> {
        let (provider, runner) = create_login_provider(&profile.name, &self.environment);
        let context = self.context.clone().with_command_execute(runner);
        let result =
            load_from_provider("the profile's login_session", &provider, &context, Duration::MAX).await;
        result.map_err(|CredentialsError(reason)| {
            CredentialsError(format!("{reason}; put AWS CLI 2.32 or later on PATH, and run \"aws login\""))
        })
    }

    /// Describes an incomplete identity, in place of which the container's or the instance's role must not be used.
    fn describe_partial_settings(&self, profile: &Profile) -> Option<String> {
        let [key_id, secret_key, _] = KEY_VARIABLES;
        let variable_pairs = [(key_id, secret_key), (secret_key, key_id)];
        if let Some((name, missing_name)) =
            variable_pairs.iter().find(|(name, _)| self.environment.contains_key(*name))
        {
            return Some(format!("{name} is set without {missing_name}"));
        }
        let (name, missing_name) = PARTIAL_SETTINGS.iter().find(|(name, _)| profile.get(name).is_some())?;
        Some(format!("the AWS profile {:?} has {name} without {missing_name}", profile.name))
    }

    fn create_direct_context(&self, profile: &Profile) -> Result<Context, CredentialsError> {
        let http_client = block_in_place(|| build_http_client(&self.environment, profile, None))?;
        Ok(self.context.clone().with_http_send(create_http_sender(http_client)))
    }
}

fn has_only_login_session(profile: &Profile) -> bool {
    let other_sources = ["aws_access_key_id", "sso_account_id", "credential_process"];
    profile.get("login_session").is_some() && other_sources.iter().all(|key| profile.get(key).is_none())
}

fn create_http_sender(http_client: reqwest::Client) -> ReqwestHttpSend {
    ReqwestHttpSend::new(http_client).with_max_response_body_size(1 << 20)
}

async fn load_from_provider(
    source_name: &str,
    provider: &dyn ProvideCredentialDyn<Credential = Credential>,
    context: &Context,
    max_duration: Duration,
) -> Result<LoadedCredentials, CredentialsError> {
    let reason = match timeout(max_duration, provider.provide_credential_dyn(context)).await {
        Ok(Ok(Some(Credential { access_key_id, secret_access_key, session_token, expires_in }))) => {
            let keys =
                AwsCredential { key_id: access_key_id, secret_key: secret_access_key, token: session_token };
            return Ok(LoadedCredentials { keys, expires_at: expires_in.map(|time| time.as_system_time()) });
        }
        Ok(Ok(None)) => "its settings are incomplete".to_owned(),
        // reqsign appends the response body after a colon, and the body can echo a token.
        Ok(Err(error)) => error.to_string().split(": ").take(1).collect(),
        Err(_) => "no answer before the timeout".to_owned(),
    };
    Err(CredentialsError(format!("{source_name} gave no AWS credentials ({reason})")))
}

fn read_static_keys<'a>(get_setting: impl Fn(&str) -> Option<&'a str>) -> Option<LoadedCredentials> {
    let [key_id, secret_key, token] = KEY_VARIABLES.map(|name| get_setting(name).map(str::to_owned));
    Some(LoadedCredentials {
        keys: AwsCredential { key_id: key_id?, secret_key: secret_key?, token },
        expires_at: None,
    })
}

impl fmt::Display for CredentialsError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for CredentialsError {}

impl From<io::Error> for CredentialsError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}
