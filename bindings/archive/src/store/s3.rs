//! An archive in an S3 bucket, on any server that honours `If-None-Match`.
//!
//! Credentials come from the AWS variables alone. The library would otherwise go looking for them on the network.

use std::future::Future;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{
    Certificate, ClientOptions, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
};
use reqwest::Url;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::Store;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// How long the server may say nothing.
const PATIENCE: Duration = Duration::from_secs(20);
/// An upload shows no progress, so it is given the time that it takes on a poor mobile link.
const SLOWEST_BYTES_PER_SECOND: u64 = 16 << 10;
const WIDTH: usize = 8;
const LONGEST_MESSAGE: usize = 500;

pub(super) struct S3 {
    client: Arc<AmazonS3>,
    prefix: String,
    /// Servers repeat them in their refusals.
    secrets: Vec<String>,
    runtime: Handle,
    /// Dropping it ends the runtime's thread.
    _running: oneshot::Sender<()>,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn is_plain(text: &str, others: &[u8]) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

fn checked_endpoint(text: &str, allows_http: bool) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| {
        let has_extras =
            !url.username().is_empty() || url.password().is_some() || url.query().is_some();
        let has_host = url.host_str().is_some_and(|host| is_plain(host, b".-_:[]"));
        ["http", "https"].contains(&url.scheme()) && has_host && !has_extras
    });
    let url = url.ok_or("AWS_ENDPOINT_URL must be like https://host:port, with no login in it")?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local =
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback());
    if url.scheme() == "http" && !is_local && !allows_http {
        return Err("the data would cross the network unencrypted; use an https endpoint, or set AWS_ALLOW_HTTP=true".into());
    }
    Ok(url)
}

impl S3 {
    /// `place` is a bucket, and perhaps a prefix. A refusal repeats no credential.
    pub(super) fn new(place: &str, variables: Variables<'_>) -> Result<Self, String> {
        let get = |name: &str| variables(name).filter(|value| !value.is_empty());
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let prefix = prefix.trim_end_matches('/');
        let is_sound = |part: &str| is_plain(part, b"._-=") && ![".", ".."].contains(&part);
        if !is_sound(bucket) || !prefix.is_empty() && !prefix.split('/').all(is_sound) {
            return Err("give s3://bucket/prefix, in letters, digits and . _ - =; \
                        credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                .into());
        }
        let (Some(key), Some(secret)) = (get("AWS_ACCESS_KEY_ID"), get("AWS_SECRET_ACCESS_KEY"))
        else {
            return Err("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
        };
        let token = get("AWS_SESSION_TOKEN");
        let secrets =
            Vec::from_iter([key.clone(), secret.clone()].into_iter().chain(token.clone()));
        if !secrets.iter().all(|it| it.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err("one of the AWS credentials holds a space, a line break or the like".into());
        }
        let region = get("AWS_REGION").or_else(|| get("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        if !is_plain(&region, b"-") {
            return Err("AWS_REGION must be like eu-central-1".into());
        }

        let mut options =
            ClientOptions::new().with_connect_timeout(CONNECT_WITHIN).with_timeout_disabled();
        if let Some(path) = get("AWS_CA_BUNDLE") {
            let unreadable =
                |cause: &dyn std::fmt::Display| format!("AWS_CA_BUNDLE: {path}: {cause}");
            let bundle = std::fs::read(&path).map_err(|cause| unreadable(&cause))?;
            let roots =
                Certificate::from_pem_bundle(&bundle).map_err(|cause| unreadable(&cause))?;
            options = roots.into_iter().fold(options, ClientOptions::with_root_certificate);
        }
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(region)
            .with_access_key_id(key)
            .with_secret_access_key(secret)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig {
                max_retries: 2,
                retry_timeout: CONNECT_WITHIN,
                ..RetryConfig::default()
            });
        if let Some(token) = token {
            builder = builder.with_token(token);
        }
        if let Some(endpoint) = get("AWS_ENDPOINT_URL_S3").or_else(|| get("AWS_ENDPOINT_URL")) {
            let url =
                checked_endpoint(&endpoint, get("AWS_ALLOW_HTTP").is_some_and(|it| it == "true"))?;
            options = options.with_allow_http(url.scheme() == "http");
            builder = builder.with_endpoint(url);
        }
        #[allow(deprecated, reason = "it builds in a fraction of aws-lc's time")]
        let provider = rustls::crypto::ring::default_provider();
        // It fails only if the program has chosen a provider already.
        let _ = provider.install_default();
        let client = builder.with_client_options(options).build();
        let client = Arc::new(client.map_err(|error| without(&secrets, &error))?);

        // On a thread of its own it also serves callers that are inside another runtime.
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|it| it.to_string())?;
        let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::Builder::new().name("s3".to_owned());
        thread.spawn(move || runtime.block_on(stopped)).map_err(|it| it.to_string())?;
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        Ok(Self { client, prefix, secrets, runtime: handle, _running: running })
    }

    fn path(&self, name: &str) -> io::Result<Path> {
        Path::parse(format!("{}{name}", self.prefix)).map_err(io::Error::other)
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (answer, answered) = mpsc::channel();
        self.runtime.spawn(async move { answer.send(work.await) });
        let outcome = answered.recv().map_err(|_| io::Error::other("the request was lost"))?;
        outcome.map_err(|error| io::Error::other(without(&self.secrets, &error)))
    }
}

/// The message of `error` and of its deepest cause, on one line.
fn without(secrets: &[String], error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    let cause =
        std::iter::successors(error.source(), |it| it.source()).last().map(ToString::to_string);
    if let Some(cause) = cause.filter(|cause| !text.contains(cause)) {
        text = format!("{text}: {cause}");
    }
    // After its message, a refusal goes on to quote the request, in more than one encoding.
    let text = text.split("</Message>").next().unwrap_or_default().to_owned();
    let text = secrets.iter().fold(text, |text, secret| text.replace(secret, "(not shown)"));
    text.chars().take(LONGEST_MESSAGE).map(|it| if it.is_control() { ' ' } else { it }).collect()
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> io::Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| io::Error::other("it does not answer"))
}

impl Store for S3 {
    fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        let (client, path) = (Arc::clone(&self.client), self.path(name)?);
        self.run(async move {
            let mut chunks = match within(PATIENCE, client.get(&path)).await? {
                Err(Error::NotFound { .. }) => return Ok(None),
                answer => answer?.into_stream(),
            };
            let mut contents = Vec::new();
            while let Some(chunk) = within(PATIENCE, chunks.next()).await? {
                contents.extend_from_slice(&chunk?);
            }
            Ok(Some(contents.into()))
        })
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<bool> {
        let (client, path) = (Arc::clone(&self.client), self.path(name)?);
        let limit =
            PATIENCE + Duration::from_secs(contents.len() as u64 / SLOWEST_BYTES_PER_SECOND);
        self.run(async move {
            match within(limit, client.put_opts(&path, contents.into(), PutMode::Create.into()))
                .await?
            {
                Err(Error::AlreadyExists { .. }) => Ok(false),
                answer => Ok(answer.map(|_| true)?),
            }
        })
    }

    fn list(&self, folder: &str, after: &str, most: usize) -> io::Result<Vec<(String, u64)>> {
        let (client, prefix) = (Arc::clone(&self.client), self.prefix.clone());
        let (is_from_start, after) = (after.is_empty(), self.path(after.max(folder))?);
        let folder = self.path(folder)?;
        self.run(async move {
            // Some servers list nothing from an offset that lies before the folder.
            let mut objects = match is_from_start {
                true => client.list(Some(&folder)),
                false => client.list_with_offset(Some(&folder), &after),
            };
            let mut found = Vec::new();
            while found.len() < most
                && let Some(object) = within(PATIENCE, objects.next()).await?
            {
                let object = object?;
                let name = object.location.as_ref().strip_prefix(&prefix);
                found.extend(name.map(|name| (name.to_owned(), object.size)));
            }
            Ok(found)
        })
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let (client, path) = (Arc::clone(&self.client), self.path(name)?);
        self.run(async move {
            match within(PATIENCE, client.delete(&path)).await? {
                Err(Error::NotFound { .. }) => Ok(()),
                answer => Ok(answer?),
            }
        })
    }

    fn width(&self) -> usize {
        WIDTH
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Making a client sends nothing.
    fn refusal(place: &str, changed: &[(&str, &str)]) -> Option<String> {
        let usual = [
            ("AWS_ACCESS_KEY_ID", "hidden-key"),
            ("AWS_SECRET_ACCESS_KEY", "hidden-secret"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ];
        let variables = |name: &str| {
            changed
                .iter()
                .chain(&usual)
                .find(|(it, _)| *it == name)
                .map(|(_, value)| (*value).to_owned())
        };
        S3::new(place, &variables).err()
    }

    #[test]
    fn wrong_settings_are_refused_by_name_and_repeat_no_secret() {
        assert_eq!(refusal("bucket", &[]), None);
        assert_eq!(refusal("bucket/a/b/", &[]), None);
        for (place, changed, named) in [
            ("bucket", ("AWS_ACCESS_KEY_ID", ""), "AWS_ACCESS_KEY_ID"),
            ("bucket", ("AWS_SECRET_ACCESS_KEY", ""), "AWS_SECRET_ACCESS_KEY"),
            ("bucket", ("AWS_SESSION_TOKEN", "hidden\n"), "line break"),
            ("bucket", ("AWS_REGION", "a/b"), "AWS_REGION"),
            ("bucket", ("AWS_ENDPOINT_URL", "http://ann:hidden@127.0.0.1"), "no login"),
            ("bucket", ("AWS_ENDPOINT_URL", "127.0.0.1:1"), "must be like"),
            ("ann:hidden@bucket", ("", ""), "s3://bucket/prefix"),
            ("bucket/../other", ("", ""), "s3://bucket/prefix"),
            ("", ("", ""), "s3://bucket/prefix"),
        ] {
            let refusal = refusal(place, &[changed]).unwrap();
            assert!(refusal.contains(named) && !refusal.contains("hidden"), "{refusal}");
        }
    }

    #[test]
    fn plain_http_is_for_loopback_unless_it_is_asked_for() {
        for local in
            ["http://localhost:9000", "http://127.0.0.1", "http://[::1]:9000", "https://s3.example"]
        {
            assert!(checked_endpoint(local, false).is_ok(), "{local}");
        }
        assert!(checked_endpoint("http://s3.example", false).unwrap_err().contains("unencrypted"));
        assert!(checked_endpoint("http://s3.example", true).is_ok());
    }

    #[test]
    fn a_servers_refusal_is_repeated_without_the_credentials() {
        let said =
            io::Error::other("<Message>No key\nAKIA1</Message><Request>746f6b656e</Request>");
        assert_eq!(without(&["AKIA1".to_owned()], &said), "<Message>No key (not shown)");
    }
}
