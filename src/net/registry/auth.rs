//! Answering a registry's 401: with a password, or with a token obtained with the password.

use std::collections::{BTreeSet, HashMap};

use http_auth::ChallengeParser;
use reqwest::Method;
use reqwest::header::{self, HeaderValue};
use serde::Deserialize;
use url::Url;

use crate::net::credentials::{IDENTITY_TOKEN, Login, sensitive_header};
use crate::net::{Net, NetError, Request};

#[derive(Default)]
pub struct Authorisation {
    pub header: Option<HeaderValue>,
    /// Every scope that the registry has asked for so far, so that one token covers them all.
    scopes: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Authorisation {
    /// Credentials are looked up anew each time: a credential helper's may have expired too.
    pub fn renew(
        &mut self,
        net: &Net,
        host: &str,
        api: &Url,
        challenge: &str,
    ) -> Result<(), NetError> {
        let login = net.registry_login(host)?;
        let (scheme, parameters) = parse_challenge(challenge);
        if !scheme.eq_ignore_ascii_case("bearer") {
            self.header = login.as_ref().and_then(Login::header);
            return Ok(());
        }
        let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
        let realm =
            realm.filter(|realm| realm.scheme() == "https" || realm.scheme() == api.scheme());
        let realm = realm
            .ok_or_else(|| NetError::bad_response(api, "names no safe place to get a token"))?;
        self.scopes.extend(
            parameters.get("scope").into_iter().flat_map(|it| it.split(' ')).map(str::to_owned),
        );
        let mut fields: Vec<_> =
            self.scopes.iter().map(|scope| ("scope", scope.as_str())).collect();
        fields.extend(parameters.get("service").map(|service| ("service", service.as_str())));

        let body = net
            .send(token_request(realm.clone(), fields, login.as_ref()))?
            .successful()?
            .body(1 << 20)?;
        let token =
            serde_json::from_slice::<Token>(&body).ok().and_then(|it| it.token.or(it.access_token));
        let header = token.and_then(|token| sensitive_header(format!("Bearer {token}")));
        self.header = Some(header.ok_or_else(|| NetError::bad_response(&realm, "gave no token"))?);
        Ok(())
    }
}

fn token_request<'a>(
    mut realm: Url,
    mut fields: Vec<(&str, &'a str)>,
    login: Option<&'a Login>,
) -> Request<'static> {
    if let Some(login) = login.filter(|login| login.user == IDENTITY_TOKEN) {
        fields.extend([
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
    realm.query_pairs_mut().extend_pairs(fields);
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
