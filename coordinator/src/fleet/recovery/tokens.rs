//! Tokens from before a restore. No node can show that one was revoked since, so an operator confirms them.

use muster_common::timestamp::Timestamp;
use muster_common::wire::Reason;

use super::{AcceptRequest, Acceptance};
use crate::error::{Error, Result};
use crate::fleet::admission::TokenState;
use crate::fleet::edit::Edit;
use crate::store::{Cluster, EventKind, Session, Token};

/// Those that would admit a machine, for a person.
pub async fn unconfirmed_tokens(session: &mut Session<'_>, cluster: &Cluster) -> anyhow::Result<Vec<String>> {
    let mut tokens = session.tokens(cluster.id()).await?;
    tokens.retain(|token| {
        cluster.doubt_about(token).is_some() && TokenState::of(token, Timestamp::now()) == TokenState::Active
    });
    tokens.sort_by(|one, other| one.id.cmp(&other.id));
    let describe = |Token { id, terms, .. }: &Token| {
        let node = terms.name.as_ref().map(|name| format!(", for {name}")).unwrap_or_default();
        format!("{id} ({}/{}{node})", cluster.name(), terms.pool)
    };
    Ok(tokens.iter().map(describe).collect())
}

impl Cluster {
    /// Why the token admits nobody yet, while that is so.
    pub(in crate::fleet) fn doubt_about(&self, token: &Token) -> Option<Reason> {
        self.state.recovery.as_ref()?.unconfirmed_tokens.contains(&token.id).then(|| {
            Reason::new(format!(
                "token {} is from before the coordinator's restore, and admits nobody until \
                 `muster coordinator accept {}` confirms it",
                token.id,
                self.name()
            ))
        })
    }
}

impl Edit<'_> {
    /// Returns what follows, for a person, unless no token waited.
    pub(super) async fn confirm_tokens(&mut self) -> Result<Option<String>> {
        let tokens = unconfirmed_tokens(&mut self.session, &self.cluster).await?;
        self.cluster.state.recovery.iter_mut().for_each(|recovery| recovery.unconfirmed_tokens.clear());
        Ok((!tokens.is_empty()).then(|| {
            format!(
                "these tokens admit machines again: {}; first run `muster token revoke ID` for any that was \
                 revoked or used up since the backup",
                tokens.join(", ")
            )
        }))
    }

    /// All that is left to accept of a cluster that is not held.
    pub(super) async fn accept_tokens(
        mut self,
        request: &AcceptRequest,
        operator: &str,
    ) -> Result<Acceptance> {
        let name = self.cluster.name().clone();
        let Some(consequence) = self.confirm_tokens().await? else {
            return Err(Error::conflict(format!(
                "{name} is not held, so there is nothing to accept; use `muster apply`"
            )));
        };
        if request.apply.is_some() || !request.gone.is_empty() {
            return Err(Error::conflict(format!(
                "{name} is not held, and only its tokens wait: confirm them without -f and --gone, and use \
                 `muster apply` or `muster node remove`"
            )));
        }
        let acceptance = Acceptance { consequences: vec![consequence], ..Acceptance::default() };
        if !request.dry_run {
            request.check_expected(&acceptance)?;
            let message = format!("{operator} confirmed the tokens from before the restore");
            self.event(EventKind::RecoveryAccepted, None, message);
            self.commit().await?;
        }
        Ok(acceptance)
    }
}
