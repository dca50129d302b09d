//! Owns the manager's calls on HDFS's NameNodes, for applications' tokens.

use heddle_config::{Config, Error};
use heddle_ipc::{Client, ClientError, Identity};
use heddle_manager::{Handle, Issuers};
use heddle_security::Security;
use heddle_token::NamedToken;
use prost::Message;

use crate::yarn;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const PRINCIPAL_KEY: &str = "dfs.namenode.kerberos.principal";

pub struct NameNodes {
    security: Security,
    config: Config,
    renewer: String,
    acts_for_users: bool,
}

fn message(NamedToken { identifier, password, kind, service }: NamedToken) -> yarn::OneToken {
    yarn::OneToken { token: Some(yarn::Token { identifier, password, kind, service }) }
}

impl NameNodes {
    /// `None` without Kerberos, since HDFS then needs no tokens.
    pub fn read(config: &Config, manager: &Handle) -> Result<Option<NameNodes>, Error> {
        let acts_for_users = config.flag("yarn.resourcemanager.proxy-user-privileges.enabled", false)?;
        let Some(renewer) = manager.security().kerberos().and_then(|_| manager.service_user()) else { return Ok(None) };
        Ok(Some(NameNodes { security: manager.security().clone(), config: config.clone(), renewer, acts_for_users }))
    }

    /// A token names one NameNode by its address, or several by their nameservice.
    fn addresses(&self, service: &str) -> Vec<String> {
        let Some(name) = service.strip_prefix("ha-hdfs:") else { return vec![service.into()] };
        let ids = self.config.list(&format!("dfs.ha.namenodes.{name}")).into_iter();
        ids.filter_map(|id| Some(self.config.text(&format!("dfs.namenode.rpc-address.{name}.{id}"))?.into())).collect()
    }

    /// Calls each of the service's NameNodes until one does it. An empty `user` is the manager's own.
    async fn call<R: Message + Default>(
        &self,
        (service, user): (&str, &str),
        method: &str,
        request: &impl Message,
    ) -> Result<R, String> {
        let principal = self.config.text(PRINCIPAL_KEY).ok_or_else(|| format!("{PRINCIPAL_KEY} is not set"))?;
        let mut causes = Vec::new();
        for address in self.addresses(service) {
            let caller = Identity::Kerberos { principal: principal.into(), user: user.into() };
            let call = async {
                let mut client = Client::connect_with(address.as_str(), PROTOCOL, caller, &self.security).await?;
                client.call(method, request).await
            };
            match call.await {
                Ok(reply) => return Ok(reply),
                // The rest is a stack trace, and the first line may name the token but never gives its password.
                Err::<_, ClientError>(cause) => {
                    causes.extend(cause.to_string().lines().next().map(|it| format!("{address}: {it}")))
                }
            }
        }
        Err(if causes.is_empty() { "hdfs-site.xml lists no NameNodes for it".into() } else { causes.join("; ") })
    }
}

#[tonic::async_trait]
impl Issuers for NameNodes {
    async fn renew(&self, token: &NamedToken) -> Result<u64, String> {
        let request = message(token.clone());
        let reply: yarn::RenewTokenResponse = self.call((&token.service, ""), "renewDelegationToken", &request).await?;
        Ok(reply.expires)
    }

    async fn cancel(&self, token: &NamedToken) -> Result<(), String> {
        self.call((&token.service, ""), "cancelDelegationToken", &message(token.clone())).await.map(|yarn::Empty {}| ())
    }

    async fn replace(&self, old: &NamedToken, user: &str) -> Result<Option<NamedToken>, String> {
        if !self.acts_for_users {
            return Ok(None);
        }
        let request = yarn::GetTokenRequest { renewer: self.renewer.clone() };
        let yarn::OneToken { token } = self.call((&old.service, user), "getDelegationToken", &request).await?;
        Ok(token.map(|new| NamedToken { identifier: new.identifier, password: new.password, ..old.clone() }))
    }
}
