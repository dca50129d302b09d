//! Who may do what. Every access check is here.

use crate::{Cluster, Error, Queue, QueueTree};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub user: String,
    /// The primary one first.
    pub groups: Vec<String>,
}

impl Caller {
    /// Reads `acl` as Hadoop's `AccessControlList` does: users, a space, groups, with `*` for everyone.
    fn is_in(&self, acl: &str) -> bool {
        let (users, groups) = acl.split_once(' ').unwrap_or((acl, ""));
        let names = |list: &'_ str, wanted: &dyn Fn(&str) -> bool| {
            list.split([',', '\n']).map(str::trim).any(|name| name == "*" || (!name.is_empty() && wanted(name)))
        };
        names(users, &|name| name == self.user) || names(groups, &|name| self.groups.iter().any(|own| own == name))
    }
}

impl Cluster {
    pub fn check_admin(&self, caller: &Caller) -> Result<(), Error> {
        if self.settings.superuser.as_ref() == Some(&caller.user) || caller.is_in(&self.settings.admin_acl) {
            return Ok(());
        }
        Err(Error::AccessDenied(format!("user {} is not in yarn.admin.acl", caller.user)))
    }

    /// `new_queues` are those that would be made for the submission.
    pub(crate) fn check_submit(&self, caller: &Caller, path: &str, new_queues: &[Queue]) -> Result<(), Error> {
        let find = |path| self.queues.get(path).or_else(|| new_queues.iter().find(|queue| queue.path == path));
        let allows = |queue: &Queue| caller.is_in(&queue.submit_acl) || caller.is_in(&queue.admin_acl);
        if !self.settings.acls || QueueTree::lineage(path).filter_map(find).any(allows) {
            return Ok(());
        }
        Err(Error::AccessDenied(format!("user {} may not submit to the queue {path}", caller.user)))
    }

    /// Whether `caller` may kill or change an application of `owner` in the queue `path`.
    pub(crate) fn check_modify(&self, caller: &Caller, owner: &str, path: &str) -> Result<(), Error> {
        let mut queues = QueueTree::lineage(path).filter_map(|path| self.queues.get(path));
        let allowed = !self.settings.acls
            || caller.user == owner
            || self.check_admin(caller).is_ok()
            || queues.any(|queue| caller.is_in(&queue.admin_acl));
        if allowed {
            return Ok(());
        }
        Err(Error::AccessDenied(format!("user {} is neither the owner, {owner}, nor an admin of {path}", caller.user)))
    }
}
