//! Answering a registry's 401: with a password, or with a token obtained with the password.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use http_auth::ChallengeParser;
use reqwest::Method;
use reqwest::header::{self, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::logins::{self, IDENTITY_TOKEN};
use super::name::RepositoryName;
use crate::net::credentials::{Login, sensitive_header};
use crate::net::{Net, NetError, Request};

#[derive(Default)]
pub struct Authorisation {
    pub header: Option<HeaderValue>,
    /// The registry's last `WWW-Authenticate`. ECR sends none when a token has expired.
    pub challenge: Option<String>,
    /// The actions wanted so far on each resource, so that one token covers them all.
    scopes: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Authorisation {
    /// A scope is `repository:NAME:pull,push`.
    pub fn add_scope(&mut self, scope: &str) {
        let (resource, actions) = scope.rsplit_once(':').unwrap_or((scope, ""));
        let actions = actions.split(',').filter(|it| !it.is_empty()).map(str::to_owned);
        self.scopes.entry(resource.to_owned()).or_default().extend(actions);
    }

    /// Credentials are looked up anew each time: a credential helper's may have expired too.
    pub fn renew(&mut self, net: &Net, name: &RepositoryName, api: &Url) -> Result<(), NetError> {
        let login = logins::find(net, name)?;
        let challenge = self.challenge.clone().unwrap_or_default();
        let (scheme, parameters) = parse_challenge(&challenge);
        if !scheme.eq_ignore_ascii_case("bearer") {
            self.header = login.as_ref().and_then(Login::header);
            return Ok(());
        }
        let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
        let realm =
            realm.filter(|realm| realm.scheme() == "https" || realm.scheme() == api.scheme());
        let realm = realm
            .ok_or_else(|| NetError::bad_response(api, "names no safe place to get a token"))?;
        for scope in parameters.get("scope").into_iter().flat_map(|it| it.split_whitespace()) {
            self.add_scope(scope);
        }
        let scopes = self.scopes.iter().map(|(resource, actions)| match actions.is_empty() {
            true => resource.clone(),
            false => format!("{resource}:{}", Vec::from_iter(actions.iter().cloned()).join(",")),
        });
        let (scopes, service) = (Vec::from_iter(scopes), parameters.get("service"));
        let mut response =
            net.send(token_request(realm.clone(), service, &scopes, login.as_ref()))?;
        response.secrets.extend(login.filter(|it| it.user == IDENTITY_TOKEN).map(|it| it.password));
        let token = serde_json::from_slice::<Token>(&response.successful()?.body(1 << 20)?).ok();
        let token = token.and_then(|it| it.token.filter(|it| !it.is_empty()).or(it.access_token));
        let header = token.and_then(|token| sensitive_header(format!("Bearer {token}")));
        self.header = Some(header.ok_or_else(|| NetError::bad_response(&realm, "gave no token"))?);
        Ok(())
    }
}

/// A GET has a field for each scope, and OAuth's POST has one field for them all.
fn token_request(
    mut realm: Url,
    service: Option<&String>,
    scopes: &[String],
    login: Option<&Login>,
) -> Request<'static> {
    let mut fields = Vec::from_iter(service.map(|it| ("service", it.as_str())));
    if let Some(login) = login.filter(|login| login.user == IDENTITY_TOKEN) {
        let scope = scopes.join(" ");
        fields.extend([
            ("scope", scope.as_str()),
            ("grant_type", "refresh_token"),
            ("client_id", "rdrv"),
            ("refresh_token", &login.password),
        ]);
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        return Request::new(Method::POST, realm)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .bytes(form.into());
    }
    realm
        .query_pairs_mut()
        .extend_pairs(scopes.iter().map(|it| ("scope", it)))
        .extend_pairs(fields);
    let mut request = Request::new(Method::GET, realm);
    request
        .headers
        .extend(login.and_then(Login::header).map(|value| (header::AUTHORIZATION, value)));
    request
}

/// Reads `Bearer realm="...",scope="repository:a:pull,push"`. Of several challenges, Bearer wins.
fn parse_challenge(header: &str) -> (&str, HashMap<String, String>) {
    let challenges = ChallengeParser::new(header.trim()).map_while(Result::ok);
    let best = challenges.min_by_key(|it| !it.scheme.eq_ignore_ascii_case("bearer"));
    let Some(challenge) = best else { return Default::default() };
    let parameters = challenge.params.iter();
    (
        challenge.scheme,
        parameters.map(|(name, it)| (name.to_lowercase(), it.to_unescaped())).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_value_may_hold_commas() {
        let (scheme, parameters) = parse_challenge(
            r#"Bearer realm="https://a.example/t?x=1", service=b,scope="repository:c:pull,push""#,
        );
        let values = ["realm", "service", "scope"].map(|name| parameters[name].as_str());
        assert_eq!(
            (scheme, values),
            ("Bearer", ["https://a.example/t?x=1", "b", "repository:c:pull,push"])
        );
    }
}
