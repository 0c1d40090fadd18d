//! A controller's end of `muster kubeconfig --tunnel`.

use crate::agent::Agent;
use crate::link::Link;

pub async fn serve(_agent: &Agent, _link: &Link) {}
