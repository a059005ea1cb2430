//! Runs a profile's `credential_process`, or the AWS CLI for a profile of `aws login`.
//!
//! It does not use `tokio::process`, which may replace Node's `SIGCHLD` handler.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use reqsign_aws_core::ProcessCredentialProvider;
use reqsign_core::{CommandExecute, CommandOutput, Error, Result};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::credential_sources::CONTAINER_VARIABLES;
use crate::options::Environment;

/// Long enough for the user to unlock a password manager.
pub const PROCESS_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// The variables to set, or with `None` to remove, in the environment that a command inherits.
type VariableChanges = BTreeMap<String, Option<String>>;

/// Runs its own argument vector if that is not empty, and otherwise the command that reqsign passes.
#[derive(Debug, Default)]
pub struct CommandRunner {
    argv: Vec<String>,
    variables: VariableChanges,
}

/// On Unix the AWS CLI splits `command` by shell rules, whereas reqsign handles only double quotes.
pub fn create_provider(command: &str) -> (ProcessCredentialProvider, CommandRunner) {
    match shlex::split(command).filter(|argv| cfg!(unix) && !argv.is_empty()) {
        Some(argv) => create_argv_provider(argv, VariableChanges::new()),
        None => (ProcessCredentialProvider::new().with_command(command), CommandRunner::default()),
    }
}

/// The AWS CLI owns the cache of a login session, and refreshes it.
pub fn create_login_provider(
    profile_name: &str,
    environment: &Environment,
) -> (ProcessCredentialProvider, CommandRunner) {
    let argv =
        ["aws", "configure", "export-credentials", "--format=process", &format!("--profile={profile_name}")];
    let mut variables: VariableChanges =
        environment.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
    // A CLI before 2.32 ignores `login_session`, and would return the keys of a role.
    variables.insert("AWS_EC2_METADATA_DISABLED".to_owned(), Some("true".to_owned()));
    variables.extend(CONTAINER_VARIABLES.map(|name| (name.to_owned(), None)));
    create_argv_provider(argv.map(str::to_owned).into(), variables)
}

fn create_argv_provider(
    argv: Vec<String>,
    variables: VariableChanges,
) -> (ProcessCredentialProvider, CommandRunner) {
    (ProcessCredentialProvider::new().with_command("unused"), CommandRunner { argv, variables })
}

impl CommandExecute for CommandRunner {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let mut command = Command::new(self.argv.first().map_or(program, String::as_str));
        command.args(self.argv.iter().skip(1)).args(args);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        run_command(command).await.map_err(|error| Error::unexpected(error.to_string()))
    }
}

async fn run_command(mut command: Command) -> io::Result<CommandOutput> {
    // The child must not read or write the host's standard streams.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = block_in_place(|| command.spawn())?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_OUTPUT_BYTES);
    let completion = timeout(PROCESS_TIMEOUT, async {
        let output = spawn_blocking(|| io::read_to_string(stdout)).await;
        while matches!(child.try_wait(), Ok(None)) {
            sleep(Duration::from_millis(5)).await;
        }
        output
    });
    let output = completion.await;
    if output.is_err() {
        child.kill()?;
    }
    let status = block_in_place(|| child.wait())?.code().unwrap_or(-1);
    Ok(CommandOutput { status, stdout: output???.into_bytes(), stderr: Vec::new() })
}
