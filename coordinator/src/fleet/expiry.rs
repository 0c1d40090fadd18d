//! Warnings about what will lapse.

use std::sync::Arc;

use super::Coordinator;

impl Coordinator {
    pub(super) async fn watch_expiries(self: Arc<Self>) {}
}
