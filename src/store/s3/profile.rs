//! The selected profile of `~/.aws/config` and `~/.aws/credentials`.
//!
//! reqsign also reads these files, but exposes no S3 endpoint, and treats a missing profile as empty.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use crate::options::{Environment, expand_home};

/// Ends a cycle of `source_profile` settings.
const MAX_ROLE_CHAIN_LEN: usize = 16;

/// A section's settings. A setting in a subsection has a key like `s3.endpoint_url`.
type Settings = BTreeMap<String, String>;

/// A profile's settings from both files, with those of the `services` section that it names.
pub struct Profile {
    pub name: String,
    settings: Settings,
}

impl Profile {
    /// Fails in the same cases as the AWS CLI. Continuing without the profile could send objects to Amazon.
    pub fn load(environment: &Environment) -> io::Result<Self> {
        let name = environment.get("AWS_PROFILE").or(environment.get("AWS_DEFAULT_PROFILE"));
        Self::load_by_name(name.map_or("default", String::as_str), environment)
    }

    fn load_by_name(name: &str, environment: &Environment) -> io::Result<Self> {
        let read_file = |variable: &str, file_name: &str| {
            let path = expand_home(environment.get(variable).unwrap_or(&format!("~/.aws/{file_name}")));
            match path.map(std::fs::read).transpose() {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
                Err(error) => {
                    Err(io::Error::other(format!("the AWS {file_name} file cannot be read ({error})")))
                }
                Ok(bytes) => Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()),
            }
        };
        let config = read_file("AWS_CONFIG_FILE", "config")?;
        let credentials = read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        Self::parse(name, &config, &credentials)
    }

    /// Reads the profile `name` from the contents of the two files.
    pub fn parse(name: &str, config: &str, credentials: &str) -> io::Result<Self> {
        let sections = [
            (name == "default").then(|| parse_section(config, name).unwrap_or_default()),
            parse_section(config, &format!("profile {name}")),
            parse_section(credentials, name),
        ];
        if sections.iter().all(Option::is_none) {
            return Err(io::Error::other(format!("the AWS profile {name:?} does not exist")));
        }
        let mut settings: Settings = sections.into_iter().flat_map(Option::unwrap_or_default).collect();
        if let Some(services_name) = settings.get("services") {
            let section_name = format!("services {services_name}");
            let Some(section) = parse_section(config, &section_name) else {
                return Err(io::Error::other(format!("the AWS section {section_name:?} does not exist")));
            };
            settings.extend(section);
        }
        Ok(Self { name: name.to_owned(), settings })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    /// Returns the profile at the end of this profile's chain of roles, if it exists. Does blocking I/O.
    pub fn load_source_profile(&self, environment: &Environment) -> Option<Self> {
        let load_next = |profile: &Self| {
            let name = profile.get("role_arn").and(profile.get("source_profile"))?;
            Self::load_by_name(name, environment).ok()
        };
        std::iter::successors(load_next(self), load_next).take(MAX_ROLE_CHAIN_LEN).last()
    }
}

/// A key with no value, such as `s3 =`. The lines that are indented further are its settings.
struct Subsection {
    name: String,
    indent: usize,
}

/// Parses one section of AWS's INI dialect. Returns `None` if `contents` has no such section.
fn parse_section(contents: &str, section_name: &str) -> Option<Settings> {
    let mut settings: Option<Settings> = None;
    let mut is_in_section = false;
    let mut subsection: Option<Subsection> = None;
    for line in contents.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((header, _)) = line.strip_prefix('[').and_then(|header| header.split_once(']')) {
            is_in_section =
                header.replace(['"', '\''], "").split_whitespace().eq(section_name.split_whitespace());
            subsection = None;
            if is_in_section {
                settings.get_or_insert_default();
            }
        } else if is_in_section && let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().to_ascii_lowercase();
            // `#` and `;` can be part of a command line.
            let value = if key == "credential_process" { value } else { strip_inline_comment(value) };
            subsection.take_if(|subsection| indent <= subsection.indent);
            match (&subsection, value.trim()) {
                (None, "") => subsection = Some(Subsection { name: key, indent }),
                (Some(_), "") => {}
                (subsection, value) => {
                    let key =
                        subsection.as_ref().map_or(key.clone(), |parent| format!("{}.{key}", parent.name));
                    settings.get_or_insert_default().insert(key, value.to_owned());
                }
            }
        }
    }
    settings
}

fn strip_inline_comment(value: &str) -> &str {
    let comment_offset = [" #", " ;", "\t#", "\t;"].iter().filter_map(|marker| value.find(marker)).min();
    &value[..comment_offset.unwrap_or(value.len())]
}

#[cfg(test)]
mod tests {
    use super::Profile;

    const CONFIG: &str = "\u{feff}[default]\r\nregion = eu-west-1 # home\r\n\
        [profile team]\nendpoint_url = http://all\nservices = own\ndynamodb =\n  endpoint_url = http://db\n\
        Region: cn-north-1\n; endpoint_url = http://old\n\
        [services own]\nsts =\n  endpoint_url = http://sts\ns3 =\n\tendpoint_url = http://s3:9000\n";

    #[test]
    fn nested_settings_belong_to_their_service() {
        let team = Profile::parse("team", CONFIG, "[team]\naws_access_key_id=a=b\n").unwrap();
        let values =
            ["endpoint_url", "s3.endpoint_url", "region", "aws_access_key_id"].map(|key| team.get(key));
        assert_eq!(values, ["http://all", "http://s3:9000", "cn-north-1", "a=b"].map(Some));
        let default = Profile::parse("default", CONFIG, "").unwrap();
        assert_eq!([default.get("region"), default.get("endpoint_url")], [Some("eu-west-1"), None]);
    }

    #[test]
    fn only_the_default_profile_may_be_absent() {
        assert!(Profile::parse("default", "", "").is_ok());
        assert!(Profile::parse("typo", CONFIG, "").is_err());
        assert!(Profile::parse("default", "[default]\nservices = typo", "").is_err());
    }
}
