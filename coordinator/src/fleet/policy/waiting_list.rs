//! Which newcomers are listed, when strangers with a pool's token could make any number.

use std::sync::Mutex;

use muster_common::wire::ApprovalCode;

/// The codes that operators are asking for right now.
#[derive(Default)]
pub(in crate::fleet) struct Summonses(Mutex<Vec<ApprovalCode>>);
