//! `taskward relay`, which another machine's taskward runs here over ssh.

use super::console::{Console, Exit};
use crate::{error::Result, remote, supervisor::Options};

#[derive(clap::Args)]
pub struct Arguments {}

pub async fn run(_: Arguments, options: Options, _: &Console) -> Result<Exit> {
    remote::serve(options).await.map(|()| Exit::Good)
}
