//! Reads a request's body within bounds of size and time.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::refusal::Refusal;
use crate::error::Error;

/// Room for the largest `input`, escaped.
const LARGEST: usize = 4 << 20;
const LONGEST: Duration = Duration::from_secs(20);

pub async fn read(body: Body) -> Result<Vec<u8>, Refusal> {
    timeout(LONGEST, collect(body)).await.unwrap_or_else(|_| {
        let message = format!("the body took over {} s to arrive; try again", LONGEST.as_secs());
        Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, Error::limit(message)))
    })
}

async fn collect(body: Body) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    permit_size(body.size_hint().lower())?;
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let cut = |cause| Error::invalid(format!("the body is incomplete: {cause}; try again"));
        bytes.extend(chunk.map_err(cut)?);
        permit_size(bytes.len() as u64)?;
    }
    Ok(bytes)
}

fn permit_size(size: u64) -> Result<(), Refusal> {
    if size <= LARGEST as u64 {
        return Ok(());
    }
    let message = format!("the body is larger than {} MiB; send less at once", LARGEST >> 20);
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Error::limit(message)))
}
