//! Owns who may read an application's logs on this node, and who is an administrator. The rules are `heddle_core`'s.

use heddle_core::{AppId, AttemptId, ContainerId};
use heddle_proto::v1;
use heddle_security::{Security, is_user_name};

use super::{Error, Handle, Result};
use crate::access::Access;
use crate::blocking;
use crate::logs::LogError;

/// Who asks to see something.
#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// The adapter has proved the name by one of the means of [`Handle::security`], or knows that its caller may take any.
    User(&'a str),
    /// An AM, by its node token, which the agent verifies.
    Master(&'a v1::Token),
    /// One who has been let in, and has given no name.
    Nameless,
}

impl Handle {
    /// How callers prove who they are.
    pub fn security(&self) -> &Security {
        &self.0.access.security
    }

    pub async fn is_admin(&self, caller: Caller<'_>) -> Result<bool> {
        let Caller::User(user) = caller else { return Ok(false) };
        if !is_user_name(user) {
            return Err(Error::BadUserName);
        }
        let (api, user) = (self.0.clone(), user.to_owned());
        let check = move || {
            let Access { rules, groups, .. } = &*api.access;
            rules.is_admin(&groups.caller(&user))
        };
        Ok(blocking(check).await)
    }

    /// Whether the caller's list of what the node runs has the application.
    pub(super) async fn is_listed(&self, caller: Caller<'_>, app: AppId) -> bool {
        !self.0.access.rules.filters_lists || self.may_read(caller, app).await.unwrap_or(false)
    }

    /// Lets in the application's own AMs, and the users that its ACL names. Gives false if the node has no record of the
    /// application, and so cannot tell: the caller must then be shown nothing.
    pub(super) async fn may_read(&self, caller: Caller<'_>, app: AppId) -> Result<bool> {
        let api = self.0.clone();
        let user = match caller {
            Caller::Master(token) => {
                let any = ContainerId { attempt: AttemptId { app, number: 0 }, number: 0 };
                return Ok(api.keys.with_current(|keys| keys.check_caller(token, any)).await.map(|_| true)?);
            }
            // The gate has let through nobody who lacks both a token and the right to call.
            _ if !api.access.rules.acls => return Ok(true),
            Caller::User(user) if is_user_name(user) => user.to_owned(),
            Caller::User(_) | Caller::Nameless => return Err(Error::NoUser),
        };
        blocking(move || {
            let Access { rules, groups, .. } = &*api.access;
            let (caller, known) = (groups.caller(&user), api.applications.get(app));
            match known.map(|known| (known.user.clone(), known.record().view_acl.unwrap_or_default())) {
                Some((owner, acl)) if rules.may_read_logs(&caller, &owner, &acl) => Ok(true),
                Some(_) => Err(Error::MayNotView { user, app }),
                None => Ok(rules.may_read_logs(&caller, "", "")),
            }
        })
        .await
    }

    /// As [`Handle::may_read`], for one container.
    pub(super) async fn check_reader(&self, caller: Caller<'_>, id: ContainerId) -> Result<()> {
        if self.may_read(caller, id.attempt.app).await? { Ok(()) } else { Err(LogError::NoLogs(id).into()) }
    }
}
