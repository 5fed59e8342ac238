//! `taskward relay`.

use super::console::{Console, Exit};
use crate::{
    error::{Error, Result},
    supervisor::Options,
};

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn run(_: Arguments, _: Options, _: &Console) -> Result<Exit> {
    Err(Error::invalid("this version has no relay command"))
}
