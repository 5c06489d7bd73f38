//! Launch contexts.

use std::time::Duration;

use bytes::Bytes;
use heddle_model::service::LaunchExtras;
use heddle_model::{
    LaunchSpec, LocalResource, LogAggregation, Refusal, ResourceKind, ResourceUrl, RetryPolicy, Secret, Timestamp,
    Visibility,
};

use super::basics::{read_acls, write_acls};
use super::{in_range, invalid, known, milliseconds, number, present, required, same_variants, signed, unsigned};
use crate::messages;

same_variants!(ResourceKind, messages::LocalResourceKind, Archive | File | Pattern);
same_variants!(Visibility, messages::Visibility, Public | Private | Application);

impl From<&LaunchSpec> for messages::LaunchContext {
    fn from(launch: &LaunchSpec) -> Self {
        let resources = launch.resources.iter().map(|(link, resource)| messages::LocalResourceEntry {
            link: Some(link.clone()),
            resource: Some(resource.into()),
        });
        let service_data = launch.service_data.iter().map(|(name, data)| bytes_entry(name, data.0.clone()));
        let environment = launch
            .environment
            .iter()
            .map(|(name, value)| messages::TextEntry { key: Some(name.clone()), value: Some(value.clone()) });
        let extras = (launch.extras != LaunchExtras::default())
            .then(|| serde_json::to_vec(&launch.extras).expect("launch extras are plain data").into());
        Self {
            local_resources: resources.collect(),
            credentials: Some(launch.credentials.0.clone()).filter(|blob| !blob.is_empty()),
            service_data: service_data.collect(),
            environment: environment.collect(),
            command: launch.commands.clone(),
            acls: write_acls(&launch.acls),
            retry: launch.retry.as_ref().map(Into::into),
            extras,
        }
    }
}

pub(super) fn bytes_entry(key: &str, value: Bytes) -> messages::BytesEntry {
    messages::BytesEntry { key: Some(key.to_owned()), value: Some(value) }
}

impl TryFrom<messages::LaunchContext> for LaunchSpec {
    type Error = Refusal;

    fn try_from(launch: messages::LaunchContext) -> Result<Self, Refusal> {
        // A copy, since a slice would keep its whole frame alive for as long as the launch is kept.
        let secret = |bytes: Option<Bytes>| Secret(Bytes::copy_from_slice(&bytes.unwrap_or_default()));
        let resources = launch.local_resources.into_iter().map(|entry| {
            let link = present(entry.link, "name of a local resource")?;
            let resource = required(entry.resource, "description");
            let resource = resource.map_err(|cause| invalid(format!("local resource {link:?}: {cause}")))?;
            Ok((link, resource))
        });
        let service_data = launch
            .service_data
            .into_iter()
            .map(|entry| Ok((present(entry.key, "name of an auxiliary service")?, secret(entry.value))));
        let environment = launch
            .environment
            .into_iter()
            .map(|entry| Ok((present(entry.key, "name of an environment variable")?, entry.value.unwrap_or_default())));
        let extras = launch.extras.map(|json| serde_json::from_slice(&json)).transpose();
        Ok(Self {
            resources: resources.collect::<Result<_, Refusal>>()?,
            credentials: secret(launch.credentials),
            keeps_tokens: false,
            service_data: service_data.collect::<Result<_, Refusal>>()?,
            environment: environment.collect::<Result<_, Refusal>>()?,
            commands: launch.command,
            acls: read_acls(&launch.acls)?,
            retry: launch.retry.and_then(retry_policy),
            extras: extras.map_err(|error| invalid(format!("malformed launch extras: {error}")))?.unwrap_or_default(),
        })
    }
}

impl From<&LocalResource> for messages::LocalResource {
    fn from(resource: &LocalResource) -> Self {
        let url = &resource.url;
        Self {
            url: Some(messages::Url {
                scheme: Some(url.scheme.clone()),
                host: Some(url.host.clone()).filter(|host| !host.is_empty()),
                port: Some(url.port.map_or(-1, i32::from)),
                path: Some(url.path.clone()),
                user_info: url.user_info.clone(),
            }),
            size: Some(signed(resource.size)),
            timestamp: Some(signed(resource.timestamp.0)),
            kind: number::<messages::LocalResourceKind>(resource.kind),
            visibility: number::<messages::Visibility>(resource.visibility),
            pattern: resource.pattern.clone(),
        }
    }
}

impl TryFrom<messages::LocalResource> for LocalResource {
    type Error = Refusal;

    fn try_from(resource: messages::LocalResource) -> Result<Self, Refusal> {
        Ok(Self {
            size: unsigned(resource.size()),
            timestamp: Timestamp(unsigned(resource.timestamp())),
            kind: known::<messages::LocalResourceKind>(resource.kind, "type")?.into(),
            visibility: known::<messages::Visibility>(resource.visibility, "visibility")?.into(),
            url: required(resource.url, "URL")?,
            pattern: resource.pattern,
        })
    }
}

impl TryFrom<messages::Url> for ResourceUrl {
    type Error = Refusal;

    fn try_from(url: messages::Url) -> Result<Self, Refusal> {
        Ok(Self {
            scheme: url.scheme().to_ascii_lowercase(),
            port: url.port.filter(|port| *port > 0).map(|port| in_range(port, "URL's port")).transpose()?,
            user_info: url.user_info,
            host: url.host.unwrap_or_default(),
            path: present(url.path.filter(|path| !path.is_empty()), "URL's path")?,
        })
    }
}

impl From<&RetryPolicy> for messages::RetryContext {
    fn from(retry: &RetryPolicy) -> Self {
        let policy = match retry.exit_codes {
            Some(_) => messages::RetryPolicy::OnListedCodes,
            None => messages::RetryPolicy::OnAllErrors,
        };
        Self {
            policy: Some(policy.into()),
            exit_codes: retry.exit_codes.clone().unwrap_or_default(),
            max_retries: Some(retry.maximum_retries.map_or(-1, signed)),
            interval: Some(signed(milliseconds(retry.interval))),
            failure_window: retry.failure_window.map(|window| signed(milliseconds(window))),
        }
    }
}

fn retry_policy(retry: messages::RetryContext) -> Option<RetryPolicy> {
    Some(RetryPolicy {
        maximum_retries: (retry.max_retries() != -1).then(|| unsigned(retry.max_retries())),
        interval: Duration::from_millis(unsigned(retry.interval())),
        failure_window: failure_window(retry.failure_window()),
        exit_codes: match retry.policy() {
            messages::RetryPolicy::Never => return None,
            messages::RetryPolicy::OnAllErrors => None,
            messages::RetryPolicy::OnListedCodes => Some(retry.exit_codes),
        },
    })
}

pub(super) fn failure_window(milliseconds: i64) -> Option<Duration> {
    (milliseconds > 0).then(|| Duration::from_millis(unsigned(milliseconds)))
}

impl From<&LogAggregation> for messages::LogAggregationContext {
    fn from(context: &LogAggregation) -> Self {
        let context = context.clone();
        Self {
            include_pattern: context.include,
            exclude_pattern: context.exclude,
            rolled_include_pattern: context.rolled_include,
            rolled_exclude_pattern: context.rolled_exclude,
            policy_class: context.policy_class,
            policy_parameters: context.policy_parameters,
        }
    }
}

impl From<messages::LogAggregationContext> for LogAggregation {
    fn from(context: messages::LogAggregationContext) -> Self {
        Self {
            include: context.include_pattern,
            exclude: context.exclude_pattern,
            rolled_include: context.rolled_include_pattern,
            rolled_exclude: context.rolled_exclude_pattern,
            policy_class: context.policy_class,
            policy_parameters: context.policy_parameters,
        }
    }
}
