//! The ways in which a request gets no answer.

use std::{
    error::Error,
    io::{self, ErrorKind},
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the connection was refused")]
    Refused,
    #[error("the server closed the connection without an answer")]
    Closed,
    #[error("the server's answer is not HTTP")]
    NotHttp,
    #[error("the server gave no answer")]
    TimedOut,
    #[error("https needs a taskward built with the `tls` feature")]
    #[cfg_attr(feature = "tls", expect(dead_code))]
    TlsUnsupported,
    #[error("{0}")]
    Other(String),
}

impl From<&io::Error> for Failure {
    fn from(error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::Refused,
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        match error.source().and_then(|cause| cause.downcast_ref::<io::Error>()) {
            Some(cause) => cause.into(),
            None if error.is_parse() => Self::NotHttp,
            None => Self::Closed,
        }
    }
}
