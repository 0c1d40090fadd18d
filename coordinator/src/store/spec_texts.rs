//! Specs as they were written. They are apart from definitions, since a new comment is no new revision.

use anyhow::Result;
use muster_common::ids::ClusterId;
use muster_common::secret::Secret;

use super::Session;

fn place(id: &ClusterId) -> String {
    format!("spec text of cluster {id}")
}

impl Session<'_> {
    /// The one last applied, which need not be the spec in force.
    pub async fn spec_text(&mut self, id: &ClusterId) -> Result<Option<Secret>> {
        let sealed = self.setting_if_set(&place(id)).await?;
        sealed.map(|sealed| self.store.key.open(&place(id), &sealed)).transpose()
    }

    pub async fn set_spec_text(&mut self, id: &ClusterId, text: Option<&Secret>) -> Result<()> {
        let Some(text) = text else { return self.delete_setting(&place(id)).await };
        let sealed = self.store.key.seal(&place(id), text)?;
        self.set_setting(&place(id), sealed).await
    }
}
