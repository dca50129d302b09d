//! Owns who may read an application's logs on this node. The rule itself is `heddle_core`'s.

use std::fmt::{self, Debug};

use heddle_config::{Config, Error};
use heddle_core::{AppId, AttemptId, ContainerId, Settings};
use heddle_proto::TOKEN_KEY;
use heddle_proto::v1::Reason;
use heddle_security::{Daemon, Security};
use heddle_site::Groups;
use tonic::{Request, Status};

use crate::{Handle, blocking};

/// Their methods take a node token, with which an AM needs no user.
pub const OPEN_PATHS: &[&str] = &["/heddle.v1.Containers/", "/heddle.v1.Timeline/"];

pub struct Access {
    pub security: Security,
    rules: Settings,
    groups: Groups,
}

impl Access {
    pub fn read(config: &Config) -> Result<Access, Error> {
        let rules = Settings { superuser: heddle_site::own_user(), ..heddle_site::access(config)? };
        Ok(Access { security: Security::read(config, Daemon::Agent)?, rules, groups: Groups::read(config)? })
    }
}

impl Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

impl Handle {
    /// Lets in the application's own AMs, and the users that its ACL names. Gives false if the node has no record of the
    /// application, and so cannot tell: the caller must then be shown nothing.
    pub(crate) async fn may_read<T>(&self, request: &Request<T>, app: AppId) -> Result<bool, Status> {
        let (node, access) = (self.0.clone(), &self.0.settings.access);
        if !access.rules.acls && !access.security.is_on() {
            return Ok(true);
        }
        if request.metadata().contains_key(TOKEN_KEY) {
            let (token, any) =
                (heddle_transport::token(request)?, ContainerId { attempt: AttemptId { app, number: 0 }, number: 0 });
            return Ok(node.with_current_keys(|keys| keys.check_caller(&token, any)).await.map(|_| true)?);
        }
        let user = heddle_transport::user(request)
            .map_err(|_| Reason::InvalidToken.status("logs are shown only to a user"))?;
        blocking(move || {
            let Access { rules, groups, .. } = &node.settings.access;
            let (caller, known) = (groups.caller(&user), node.applications.get(app));
            match known.map(|known| (known.user.clone(), known.record().view_acl.unwrap_or_default())) {
                Some((owner, acl)) if rules.may_read_logs(&caller, &owner, &acl) => Ok(true),
                Some(_) => Err(Reason::AccessDenied.status(format!("user {user} may not view {app}"))),
                None => Ok(rules.may_read_logs(&caller, "", "")),
            }
        })
        .await
    }

    /// As [`Handle::may_read`], for one container.
    pub(crate) async fn check_reader<T>(&self, request: &Request<T>, id: ContainerId) -> Result<(), Status> {
        let unknown = || Reason::NotFound.status(format!("{id} has no logs on this node"));
        self.may_read(request, id.attempt.app).await?.then_some(()).ok_or_else(unknown)
    }
}
