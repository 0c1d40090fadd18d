//! A pool's enrollment policy.

mod waiting_list;

pub(super) use waiting_list::Summonses;
