//! What a container runs. An AM's goes both ways: in with its submission, and out again to a stock NodeManager.

use heddle_proto::v1::launch::Command;
use heddle_proto::v1::{self, local_resource as native};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{acls, alike, native_acls};
use crate::yarn::retry_context::Policy;
use crate::yarn::{self, local_resource};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub fn native(context: yarn::LaunchContext) -> v1::Launch {
    let v1::Acls { view, modify } = native_acls(&context.acls);
    let has_command = context.commands.iter().any(|word| !word.trim().is_empty());
    v1::Launch {
        command: has_command.then(|| Command::from_yarn(&context.commands)),
        env: context.environment.into_iter().map(|entry| (entry.key, entry.value)).collect(),
        resources: context.resources.into_iter().map(|entry| (entry.name, native_resource(entry.resource))).collect(),
        credentials: context.credentials.unwrap_or_default(),
        service_data: context.service_data.into_iter().map(|entry| (entry.key, entry.value)).collect(),
        view_acl: Some(view).filter(|acl| !acl.is_empty()),
        modify_acl: Some(modify).filter(|acl| !acl.is_empty()),
        retry: context.retry.and_then(native_retry),
        ..v1::Launch::default()
    }
}

pub fn context(launch: v1::Launch) -> yarn::LaunchContext {
    let entry = |(name, native)| yarn::launch_context::ResourceEntry { name, resource: resource(native) };
    yarn::LaunchContext {
        commands: Vec::from_iter(launch.command.map(command)),
        environment: launch.env.into_iter().map(|(key, value)| yarn::TextEntry { key, value }).collect(),
        resources: launch.resources.into_iter().map(entry).collect(),
        credentials: Some(launch.credentials).filter(|bytes| !bytes.is_empty()),
        service_data: launch.service_data.into_iter().map(|(key, value)| yarn::BytesEntry { key, value }).collect(),
        acls: acls(v1::Acls {
            view: launch.view_acl.unwrap_or_default(),
            modify: launch.modify_acl.unwrap_or_default(),
        }),
        retry: launch.retry.map(retry),
    }
}

/// A NodeManager puts it between double quotes. One that came from YARN is unwrapped, and any other is escaped.
fn command(command: Command) -> String {
    let line = match command {
        Command::Shell(line) => line,
        Command::Argv(argv) => {
            argv.args.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect::<Vec<_>>().join(" ")
        }
    };
    if let Command::Shell(wrapper) = Command::from_yarn(&["\0".into()])
        && let Some((before, after)) = wrapper.split_once('\0')
        && let Some(original) = line.strip_prefix(before).and_then(|rest| rest.strip_suffix(after))
    {
        return original.into();
    }
    line.chars().flat_map(|c| "\\\"$`".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn native_resource(resource: yarn::LocalResource) -> v1::LocalResource {
    v1::LocalResource {
        kind: alike!(resource.kind(), local_resource::Kind => native::Kind: File Archive Pattern).into(),
        visibility: alike!(resource.visibility(),
            local_resource::Visibility => native::Visibility: Application Private Public)
        .into(),
        url: native_url(&resource.url),
        size: resource.size.max(0) as u64,
        timestamp: resource.timestamp.max(0) as u64,
        pattern: resource.pattern.unwrap_or_default(),
    }
}

fn resource(resource: v1::LocalResource) -> yarn::LocalResource {
    yarn::LocalResource {
        kind: alike!(resource.kind(), native::Kind => local_resource::Kind: File Archive Pattern).into(),
        visibility: alike!(resource.visibility(),
            native::Visibility => local_resource::Visibility: Application Private Public)
        .into(),
        url: url(&resource.url),
        size: resource.size as i64,
        timestamp: resource.timestamp as i64,
        pattern: Some(resource.pattern).filter(|pattern| !pattern.is_empty()),
    }
}

fn native_url(url: &yarn::Url) -> String {
    let user = url.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
    let port = if url.host.is_some() && url.port > 0 { format!(":{}", url.port) } else { String::new() };
    format!("{}://{user}{}{port}{}", url.scheme(), url.host(), utf8_percent_encode(&url.path, ESCAPED_IN_PATHS))
}

fn url(text: &str) -> yarn::Url {
    let (scheme, rest) = text.split_once(':').unwrap_or(("", text));
    let (authority, path) =
        rest.strip_prefix("//").map_or(("", rest), |it| it.split_at(it.find('/').unwrap_or(it.len())));
    let (user, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let numbered = place.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = numbered.unwrap_or((place, -1));
    let [scheme, host, user] = [scheme, host, user].map(|part| (!part.is_empty()).then(|| part.to_owned()));
    yarn::Url { scheme, host, port, user, path: percent_decode_str(path).decode_utf8_lossy().into() }
}

fn native_retry(retry: yarn::RetryContext) -> Option<v1::Retry> {
    let exit_codes = match retry.policy() {
        Policy::Never => return None,
        Policy::AllErrors => Vec::new(),
        Policy::ListedErrors => Some(retry.exit_codes).filter(|codes| !codes.is_empty())?,
    };
    Some(v1::Retry {
        max_retries: retry.max_retries,
        exit_codes,
        interval_ms: retry.interval_ms.max(0) as u32,
        failures_validity_ms: retry.failures_validity_ms.max(0) as u64,
    })
}

fn retry(retry: v1::Retry) -> yarn::RetryContext {
    yarn::RetryContext {
        policy: if retry.exit_codes.is_empty() { Policy::AllErrors } else { Policy::ListedErrors }.into(),
        exit_codes: retry.exit_codes,
        max_retries: retry.max_retries,
        interval_ms: retry.interval_ms.try_into().unwrap_or(i32::MAX),
        failures_validity_ms: retry.failures_validity_ms.try_into().ok().filter(|&ms| ms > 0).unwrap_or(-1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_reaches_a_stock_node_as_it_was_submitted() {
        for text in
            ["hdfs://nn:8020/a%20b/c%23d%25.jar", "file:///tmp/caf%C3%A9", "s3a://me@bucket/x", "http://[::1]/x"]
        {
            assert_eq!(native_url(&url(text)), text);
            let resource = yarn::LocalResource { url: url(text), size: 3, timestamp: 4, ..Default::default() };
            let submitted = yarn::LaunchContext {
                resources: vec![yarn::launch_context::ResourceEntry { name: "lib/a.jar".into(), resource }],
                credentials: Some(b"HDTS".into()),
                service_data: vec![yarn::BytesEntry { key: "shuffle".into(), value: vec![1] }],
                environment: vec![yarn::TextEntry { key: "A".into(), value: "{{PWD}}<CPS>$B".into() }],
                commands: vec![r#"$JAVA_HOME/bin/java '-Da=\"b\"' 1><LOG_DIR>/stdout"#.into()],
                acls: vec![yarn::AppAcl { access: yarn::app_acl::Access::View.into(), acl: " ops".into() }],
                retry: Some(yarn::RetryContext {
                    policy: 2,
                    exit_codes: vec![3],
                    max_retries: 2,
                    ..Default::default()
                }),
            };
            assert_eq!(context(native(submitted.clone())), submitted);
        }
    }

    #[test]
    fn a_native_command_survives_a_stock_nodes_quoting() {
        let word = r#"it's "$HOME" \ `x`"#;
        let line = command(Command::Argv(v1::launch::Argv { args: vec!["printf".into(), "%s".into(), word.into()] }));
        let output = std::process::Command::new("bash").args(["-c", &format!("exec bash -c \"{line}\"")]).output();
        assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), word);
    }
}
