//! AWS's sources of credentials in their usual order, and the renewal of what they give.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential,
    DefaultCredentialProvider, ECSCredentialProvider, EnvCredentialProvider,
    IMDSv2CredentialProvider, ProcessCredentialProvider, Profile, SharedConfig,
};
use reqsign_core::{Context, Env, Error, ProvideCredential, StaticEnv};
use rusty_s3::Credentials;

use super::context::Host;
use crate::net::{Net, NetError};
use crate::runtime::Locked;

/// An instance's next credentials are ready at least this long before the old ones expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// Outside EC2 nothing may answer, and a run with no credentials waits for that once.
const METADATA_PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// Clones share their credentials.
#[derive(Clone)]
pub struct Aws {
    env: StaticEnv,
    /// Keys, assumed roles and SSO. It remembers the SSO token that it has refreshed.
    profiles: Arc<DefaultCredentialProvider>,
    held: Arc<Mutex<Option<Held>>>,
}

struct Held {
    /// `None` where no source has any, and requests are anonymous.
    credentials: Option<Credentials>,
    expires_at: Option<SystemTime>,
    renew_at: Option<SystemTime>,
}

impl Aws {
    /// Reads no file and asks nobody.
    pub fn new(variables: HashMap<String, String>, home: Option<PathBuf>) -> Self {
        // reqsign's own chain would skip these sources when they fail, and so go on as somebody else.
        let profiles = DefaultCredentialProvider::builder()
            .no_env()
            .no_web_identity()
            .no_process()
            .no_ecs()
            .no_imds();
        let env = StaticEnv { home_dir: home, envs: variables };
        Self { env, profiles: Arc::new(profiles.build()), held: Arc::default() }
    }

    pub fn has_half_a_key(&self) -> bool {
        self.env.var("AWS_ACCESS_KEY_ID").is_some()
            != self.env.var("AWS_SECRET_ACCESS_KEY").is_some()
    }

    /// S3's region and endpoint, from the variables or else from the profile.
    pub fn region_and_endpoint(&self, net: &Net) -> (Option<String>, Option<String>) {
        let load = async |context: &Context| SharedConfig::new().load(context).await;
        // Files that cannot be parsed are reported when credentials are read from them.
        let profile = Host::new(net.clone(), &self.env).call(load).ok();
        let setting = |variables: [&str; 2], key| {
            let in_profile = || Some(profile.as_ref()?.get(key)?.to_owned());
            variables.iter().find_map(|it| self.env.var(it)).or_else(in_profile)
        };
        (
            setting(["AWS_REGION", "AWS_DEFAULT_REGION"], "region"),
            setting(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url"),
        )
    }

    /// The credentials to sign with now, or `None` if there are none.
    pub fn credentials(&self, net: &Net) -> Result<Option<Credentials>, NetError> {
        let mut held = self.held.locked();
        let is_ahead = |time: Option<SystemTime>| time.is_none_or(|it| SystemTime::now() < it);
        if let Some(held) = held.as_ref().filter(|it| is_ahead(it.renew_at)) {
            return Ok(held.credentials.clone());
        }
        let renewed = match (self.find(net, held.is_some()), held.as_ref()) {
            (Ok(found), _) => Held::from(found),
            (Err(error), Some(old)) if is_ahead(old.expires_at) && !error.is_cancelled() => {
                Held::new(old.credentials.clone(), old.expires_at)
            }
            (Err(error), _) => return Err(error),
        };
        Ok(held.insert(renewed).credentials.clone())
    }

    /// For credentials that a server has called expired: the next request asks their source again.
    pub fn expire(&self, refused: &Credentials) {
        if let Some(held) =
            self.held.locked().as_mut().filter(|it| it.credentials.as_ref() == Some(refused))
        {
            (held.expires_at, held.renew_at) =
                (Some(SystemTime::UNIX_EPOCH), Some(SystemTime::UNIX_EPOCH));
        }
    }

    fn find(&self, net: &Net, is_renewal: bool) -> Result<Option<Credential>, NetError> {
        let configured = async |context: &Context| self.configured(context).await;
        if let Some(found) = Host::new(net.clone(), &self.env).call(configured)? {
            return Ok(Some(found));
        }
        let nearby = |timeout| Host::new(net.without_proxies(timeout), &self.env);
        let container =
            async |it: &Context| ECSCredentialProvider::new().provide_credential(it).await;
        if let Some(found) = nearby(net.idle_timeout()).call(container)? {
            return Ok(Some(found));
        }
        let instance =
            async |it: &Context| IMDSv2CredentialProvider::new().provide_credential(it).await;
        if is_renewal {
            return nearby(net.idle_timeout()).call(instance);
        }
        // A failure means that this is no instance, or one without a role.
        let found = nearby(METADATA_PROBE_TIMEOUT).without_retries().call(instance);
        found.or_else(|error| if error.is_cancelled() { Err(error) } else { Ok(None) })
    }

    /// From the sources that variables and profiles name.
    async fn configured(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        if let Some(found) = EnvCredentialProvider::new().provide_credential(context).await? {
            return Ok(Some(found));
        }
        let profile = SharedConfig::new().load(context).await?;
        if let Some(found) = web_identity(&profile).provide_credential(context).await? {
            return Ok(Some(found));
        }
        if let Some(found) = self.profiles.provide_credential(context).await? {
            return Ok(Some(found));
        }
        if let Some(command) = profile.get("credential_process") {
            return ProcessCredentialProvider::new()
                .with_command(command)
                .provide_credential(context)
                .await;
        }
        let is_known =
            ["region", "endpoint_url", "output"].iter().any(|key| profile.get(key).is_some());
        match is_known || profile.name() == "default" {
            true => Ok(None),
            false => Err(Error::config_invalid(format!(
                "the profile `{}` is missing or empty",
                profile.name()
            ))),
        }
    }
}

/// Where the profile names no token, reqsign reads the variables.
fn web_identity(profile: &Profile) -> WebIdentity {
    let provider = match profile.get("role_arn").zip(profile.get("web_identity_token_file")) {
        Some((role, file)) => WebIdentity::with_config(role.to_owned(), file.into()),
        None => WebIdentity::new(),
    };
    match profile.region() {
        Some(region) => provider.with_region(region.to_owned()).with_regional_sts_endpoint(),
        None => provider,
    }
}

impl Held {
    /// Credentials that are already within the margin are renewed halfway to their end.
    fn new(credentials: Option<Credentials>, expires_at: Option<SystemTime>) -> Self {
        let renew_at = expires_at.map(|end| {
            let left = end.duration_since(SystemTime::now()).unwrap_or_default();
            end - RENEWAL_MARGIN.min(left / 2)
        });
        Self { credentials, expires_at, renew_at }
    }
}

impl From<Option<Credential>> for Held {
    fn from(found: Option<Credential>) -> Self {
        let expires_at = found.as_ref().and_then(|it| it.expires_in).map(|it| it.as_system_time());
        let credentials =
            found.map(|it| match it.session_token.filter(|token| !token.is_empty()) {
                Some(token) => {
                    Credentials::new_with_token(it.access_key_id, it.secret_access_key, token)
                }
                None => Credentials::new(it.access_key_id, it.secret_access_key),
            });
        Self::new(credentials, expires_at)
    }
}
