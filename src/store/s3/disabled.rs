//! Replaces the S3 backend in a build without the `s3` feature.

use std::io;
use std::sync::Arc;

use super::Backend;
use crate::options::{Environment, S3Options};

pub fn create_backend(_: &S3Options, _: &Environment) -> io::Result<Arc<dyn Backend>> {
    Err(io::Error::other("options.s3 needs a build with the s3 feature"))
}
