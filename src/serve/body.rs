//! Reads a request's body within bounds of size and time.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use super::refusal::Refusal;
use crate::error::Error;

/// This leaves room for the largest `input`, escaped as JSON.
const MAX_BYTES: usize = 4 << 20;
const MAX_TIME: Duration = Duration::from_secs(20);

pub async fn read(body: Body) -> Result<Bytes, Refusal> {
    // `Limited` would wait for the bytes of a body that is announced as too large.
    if body.size_hint().lower() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(MAX_TIME, Limited::new(body, MAX_BYTES).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(cause)) => {
            Err(Error::invalid(format!("the body is incomplete: {cause}; try again")).into())
        }
        Err(_) => {
            let message = format!("the body took over {MAX_TIME:?} to arrive; try again");
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, Error::limit(message)))
        }
    }
}

fn too_large() -> Refusal {
    let message = format!("the body is larger than {} MiB; send less at once", MAX_BYTES >> 20);
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Error::limit(message))
}
